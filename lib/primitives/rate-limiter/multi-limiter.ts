import { checkName, checkOptions, invalid, toCount } from '../../core/arguments.js';
import { ignore } from '../../core/clock.js';
import type { WaitQueues } from '../../core/waiting/wait-queues.js';
import { checkPermits, Limiter, type RateLimiterOptions, toRate } from './rate-limiter.js';
import type { Counter, LimiterStore, Rate, TakeReply } from './store.js';

/** One of the limits of a multi-limiter. It counts together with `getRateLimiter(name, …)`. */
export interface RateLimit extends RateLimiterOptions {
  name: string;
  /** What each permit of the multi-limiter takes from this limit. Default: 1. */
  cost?: number;
}

/** A limit whose settings are checked. */
export interface Part {
  readonly name: string;
  readonly rate: Rate;
  readonly cost: number;
  /** The longest that a caller waits on this limit's account. */
  readonly waitTime: number;
}

type CountedPart = Part & { readonly counter: Counter };

const MAX_LIMITS = 16;

export function toPart(limit: RateLimit): Part {
  checkOptions(limit, ['name', 'rate', 'per', 'burst', 'cost'], 'Each limit');
  const { name, cost = 1, ...rate } = limit;
  return {
    name,
    rate: toRate(rate),
    cost: toCount(cost, 'cost'),
    waitTime: Infinity,
  };
}

function capacityOf({ name, rate: { rate, burst = rate }, cost }: Part): number {
  return Math.floor(burst / checkPermits(name, cost, burst));
}

/**
 * Several counts that are charged together or not at all. Those of one slot take one atomic step. A
 * cluster needs a step for each slot, and a refusal then takes back the steps before it.
 */
export class MultiCounter implements LimiterStore {
  /** Takes back the latest grant. Never rejects. */
  refund: () => Promise<unknown> = async () => {};
  private readonly parts: CountedPart[];
  private readonly steps = new Map<number, CountedPart[]>();

  constructor(parts: readonly Part[], counterOf: (name: string, rate: Rate) => Counter) {
    if (parts.length === 0 || parts.length > MAX_LIMITS)
      throw invalid('The number of limits', `from 1 to ${MAX_LIMITS}`, parts.length);
    // A count that is named twice is charged once, by the stricter rule.
    const byKey = new Map<string, CountedPart>();
    for (const part of parts) {
      const counter = counterOf(checkName(part.name, 'The limiter name'), part.rate);
      const twin = byKey.get(counter.key);
      if (twin === undefined || capacityOf(part) < capacityOf(twin))
        byKey.set(counter.key, { ...part, counter });
    }
    this.parts = [...byKey.values()];
    for (const part of this.charged) {
      const { slot } = part.counter;
      this.steps.set(slot, [...(this.steps.get(slot) ?? []), part]);
    }
  }

  toLimiter(queues: WaitQueues): Limiter {
    const { parts } = this;
    const name = [...new Set(parts.map((part) => part.name))].join(', ');
    const rule = JSON.stringify(parts.map((part) => [part.name, part.rate, part.cost, part.waitTime]));
    return new Limiter(name, Math.min(...parts.map(capacityOf)), rule, queues, this);
  }

  async take(permits: number): Promise<TakeReply> {
    const refunds: (() => Promise<unknown>)[] = [];
    const refund = (): Promise<unknown> => Promise.all(refunds.map((each) => each().catch(ignore)));
    let [before, wait] = [Infinity, 0];
    try {
      for (const parts of this.steps.values()) {
        const charges = parts.map(({ counter, cost }) => ({ counter, permits: permits * cost }));
        const [delay, ...counts] = await parts[0]!.counter.takeAll(charges);
        wait = delay;
        counts.forEach(([free, stamp], index) => {
          const { counter, cost } = parts[index]!;
          before = Math.min(before, Math.floor(free / cost) + (wait === 0 ? permits : 0));
          if (wait === 0) refunds.push(() => counter.refund(permits * cost, stamp));
        });
        if (wait > 0) break;
      }
    } catch (error) {
      await refund();
      throw error;
    }
    if (wait > 0) return refund().then(() => [wait, before]);
    this.refund = refund;
    return before - permits;
  }

  async forecast(ahead: number, callers: { permits: number; patience: number }[]): Promise<number[]> {
    const forecasts = await Promise.all(
      this.charged.map(({ counter, cost, waitTime }) =>
        counter.forecast(
          ahead * cost,
          callers.map((each) => ({
            permits: each.permits * cost,
            patience: Math.min(each.patience, waitTime),
          })),
        ),
      ),
    );
    return callers.map((_, index) => Math.max(...forecasts.map((waits) => waits[index]!)));
  }

  async count(): Promise<number> {
    const counts = this.charged.map(async ({ counter, cost }) => Math.floor((await counter.count()) / cost));
    return Math.min(...(await Promise.all(counts)));
  }

  reset(): Promise<unknown> {
    return Promise.all(this.parts.map(({ counter }) => counter.reset()));
  }

  private get charged(): CountedPart[] {
    return this.parts.filter(({ cost }) => cost > 0);
  }
}

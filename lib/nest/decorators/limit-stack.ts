import { RedisUnavailableError } from '../../core/errors.js';
import type { PermitOptions } from '../../primitives/permits.js';
import type { Rate } from '../../primitives/rate-limiter/store.js';
import type { Guard } from '../guard-method.js';
import type { Invocation, SingleKey } from '../method-key.js';

/** What one `@RateLimited` asks for. */
export interface Limit {
  readonly key: SingleKey;
  readonly permits: number;
  /** Undefined for a limit on calls at once. */
  readonly rate: Rate | undefined;
  readonly waitTime: number | undefined;
  readonly failOpen: boolean;
  costOf(args: unknown[]): number;
}

/** Limits of one method with no other wrapper between them. A call that one refuses is charged to none. */
export class LimitStack {
  /** The outermost first. */
  readonly limits: Limit[] = [];

  constructor(
    readonly client: string | undefined,
    private readonly title: string,
  ) {}

  /** Applies the limits in order, except that all rate limits are charged together, at the place of the first. */
  readonly guard: Guard = async (invocation, method) => {
    const rates = this.limits.filter(({ rate }) => rate !== undefined);
    const steps = this.limits.filter((limit) => limit.rate === undefined || limit === rates[0]);
    let refund: (() => Promise<unknown>) | undefined;

    const pass = (index: number): Promise<unknown> => {
      const limit = steps[index];
      const next = (): Promise<unknown> => pass(index + 1);
      if (limit === undefined) {
        refund = undefined;
        return method();
      }
      if (limit.rate === undefined)
        return this.failingOpen([limit], invocation, next, (proceed) =>
          withPermits(limit, invocation, proceed),
        );
      return this.failingOpen(rates, invocation, next, async (proceed) => {
        if (rates.length === 1 && index === steps.length - 1) await chargeOne(limit, invocation);
        else refund = await chargeAll(rates, invocation);
        return proceed();
      });
    };
    try {
      return await pass(0);
    } catch (error) {
      await refund?.();
      throw error;
    }
  };

  private async failingOpen(
    limits: Limit[],
    { binding }: Invocation,
    next: () => Promise<unknown>,
    step: (proceed: () => Promise<unknown>) => Promise<unknown>,
  ): Promise<unknown> {
    let passed = false;
    try {
      return await step(() => {
        passed = true;
        return next();
      });
    } catch (error) {
      // The method's own Redis errors are not ours to swallow, and it must not run twice.
      if (passed || !(error instanceof RedisUnavailableError)) throw error;
      if (!limits.every(({ failOpen }) => failOpen)) throw error;
      binding.warn(`open ${this.title}`, `${this.title} is running without its limit. ${error.detail}`);
      return next();
    }
  }
}

function callOf(
  limit: Limit,
  { binding, args, signal }: Invocation,
): PermitOptions & { permits: number; waitTime: number } {
  return {
    permits: limit.costOf(args),
    waitTime: limit.waitTime ?? binding.waitTime,
    signal,
    label: limit.key.label,
  };
}

function withPermits(
  limit: Limit,
  invocation: Invocation,
  proceed: () => Promise<unknown>,
): Promise<unknown> {
  const { client } = invocation.binding;
  const call = callOf(limit, invocation);
  const semaphore = client.getPermitExpirableSemaphore(limit.key.name(invocation), {
    permits: limit.permits,
  });
  return call.permits === 0 ? proceed() : semaphore.withPermit(proceed, call);
}

function chargeOne(limit: Limit, invocation: Invocation): Promise<void> {
  const limiter = invocation.binding.client.getRateLimiter(limit.key.name(invocation), limit.rate!);
  return limiter.acquire(callOf(limit, invocation));
}

function chargeAll(limits: Limit[], invocation: Invocation): Promise<() => Promise<unknown>> {
  const parts = limits.map((limit) => {
    const { permits, waitTime } = callOf(limit, invocation);
    return { name: limit.key.name(invocation), rate: limit.rate!, cost: permits, waitTime };
  });
  return invocation.binding.client.chargeLimits(parts, {
    // Finite, so that the wait queue asks whether each limit can be met within its own time.
    waitTime: Math.min(Math.max(...parts.map(({ waitTime }) => waitTime)), Number.MAX_SAFE_INTEGER),
    signal: invocation.signal,
    label: limits.map(({ key }) => key.label).join(', '),
  });
}

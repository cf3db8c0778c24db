import type { Counter, Rate, TakeAllReply, TakeReply } from '../primitives/rate-limiter/store.js';
import type { ThrottleStore } from '../primitives/throttle.js';
import type { Memory } from './memory.js';

/** Absorbs the rounding of `per / rate`, in milliseconds. */
const SLACK = 1e-3;

export class MemoryLimiter implements Counter {
  readonly slot = 0;

  /** @param charges When each permit was granted, by `Date`, which fake timers move. Undefined counts nothing. */
  constructor(
    private readonly memory: Memory,
    private readonly name: string,
    readonly key: string,
    private readonly rule: Rate,
    private readonly charges: number[] | undefined,
  ) {}

  async take(permits: number): Promise<TakeReply> {
    const [wait, count] = await this.takeAll([{ counter: this, permits }]);
    return wait > 0 ? [wait, count![0]] : count![0];
  }

  async takeAll(charges: { counter: MemoryLimiter; permits: number }[]): Promise<TakeAllReply> {
    const stamp = Date.now();
    const wait = Math.max(...charges.map(({ counter, permits }) => counter.waitFor(permits)));
    for (const { counter, permits } of wait === 0 ? charges : []) {
      for (let permit = 0; permit < permits; permit++) counter.charges?.push(stamp);
      this.memory.taken.push(counter.name);
    }
    return [
      wait === Infinity ? this.rule.per : wait,
      ...charges.map(({ counter }): [number, number] => [counter.free, stamp]),
    ];
  }

  async refund(permits: number, stamp: number): Promise<void> {
    const first = this.charges?.indexOf(stamp) ?? -1;
    if (first >= 0) this.charges!.splice(first, permits);
  }

  async forecast(ahead: number, callers: { permits: number; patience: number }[]): Promise<number[]> {
    return callers.map(({ permits, patience }) => {
      const wait = this.waitFor(ahead + permits);
      if (wait > patience) return wait === Infinity ? this.rule.per : wait;
      ahead += permits;
      return 0;
    });
  }

  async count(): Promise<number> {
    return this.free;
  }

  async reset(): Promise<void> {
    this.charges?.splice(0);
  }

  private get free(): number {
    const { rate, per, burst } = this.rule;
    const { charges = [] } = this;
    if (this.memory.isBusy(this.name)) return 0;
    if (burst === undefined)
      return Math.max(0, rate - charges.filter((time) => time + per > Date.now()).length);
    return Math.max(0, Math.floor(burst - (Math.max(0, this.debtTime - SLACK) * rate) / per));
  }

  /** For GCRA, how long until the whole burst is free. */
  private get debtTime(): number {
    const { rate, per } = this.rule;
    const now = Date.now();
    return Math.max(
      0,
      this.charges?.reduce((last, time) => Math.max(last, time - now) + per / rate, -Infinity) ?? 0,
    );
  }

  private waitFor(permits: number): number {
    const { rate, per, burst } = this.rule;
    if (this.memory.isBusy(this.name)) return Infinity;
    if (this.charges === undefined) return 0;
    if (burst !== undefined)
      return Math.max(0, Math.ceil(this.debtTime + ((permits - burst) * per) / rate - SLACK));
    const [times, start] = [[...this.charges], Date.now()];
    for (let permit = 0; permit < permits; permit++)
      times.push(Math.max(start, (times.at(-rate) ?? -Infinity) + per));
    return times.at(-1)! - start;
  }
}

/** Counts by `Date`, which fake timers move. */
export function memoryThrottle(): ThrottleStore {
  let expiries: number[] = [];
  let resetAt = 0;
  let blockedUntil: number | undefined;
  return {
    async hit(_id, { limit, ttl, blockDuration }) {
      const now = Date.now();
      if (resetAt <= now) resetAt = now + ttl;
      if (blockedUntil !== undefined && blockedUntil <= now) [expiries, blockedUntil] = [[], undefined];
      expiries = expiries.filter((expiry) => expiry > now);
      const count = expiries.length;
      if (blockedUntil !== undefined) return [count, resetAt - now, blockedUntil - now];
      if (count >= limit && blockDuration === 0)
        return [count + 1, resetAt - now, (expiries[0] ?? resetAt) - now];
      expiries.push(now + ttl);
      if (count >= limit) blockedUntil = now + blockDuration;
      return [count + 1, resetAt - now, count < limit ? -1 : blockDuration];
    },
  };
}

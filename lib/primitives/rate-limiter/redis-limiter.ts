import type { Keys } from '../../core/keys.js';
import type { Transport } from '../../core/redis/transport.js';
import { count, forecast, refund, reset, type Rule, take, takeAll } from './limiter.lua.js';
import type { Counter, Rate, TakeAllReply, TakeReply } from './store.js';

export class RedisLimiter implements Counter {
  readonly key: string;
  private readonly rule: Rule;

  constructor(
    private readonly transport: Transport,
    keys: Keys,
    name: string,
    { rate, per, burst }: Rate,
  ) {
    this.key = keys.own(`${burst === undefined ? 'window' : 'gcra'}:${per}`, keys.main(name));
    this.rule = `${rate} ${per} ${burst ?? 0}`;
  }

  get slot(): number {
    return this.transport.connections.topology.slotOf(this.key);
  }

  take(permits: number): Promise<TakeReply> {
    return this.transport.run(take, [this.key], [this.rule, permits]);
  }

  takeAll(charges: { counter: RedisLimiter; permits: number }[]): Promise<TakeAllReply> {
    const keys = charges.map(({ counter }) => counter.key);
    const args = charges.flatMap(({ counter, permits }) => [counter.rule, permits]);
    return this.transport.run(takeAll(charges.length), keys, args);
  }

  refund(permits: number, stamp: number): Promise<number> {
    return this.transport.run(refund, [this.key], [this.rule, permits, stamp]);
  }

  reset(): Promise<number> {
    return this.transport.run(reset, [this.key], []);
  }

  forecast(ahead: number, callers: { permits: number; patience: number }[]): Promise<number[]> {
    const list = callers.map(({ permits, patience }) => `${permits}:${patience}`).join(' ');
    return this.transport.run(forecast, [this.key], [this.rule, ahead, list]);
  }

  count(): Promise<number> {
    return this.transport.run(count, [this.key], [this.rule]);
  }
}

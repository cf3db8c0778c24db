import type { Keys } from '../../core/keys.js';
import type { Transport } from '../../core/redis/transport.js';
import { gcra, type LimiterScripts, type Rule, slidingWindow } from './limiter.lua.js';
import type { LimiterStore, Rate } from './store.js';

export class RedisLimiter implements LimiterStore {
  private readonly scripts: LimiterScripts;
  private readonly key: string;
  private readonly rule: Rule;

  constructor(
    private readonly transport: Transport,
    keys: Keys,
    name: string,
    { rate, per, burst }: Rate,
  ) {
    this.scripts = burst === undefined ? slidingWindow : gcra;
    this.key = keys.own(`${burst === undefined ? 'window' : 'gcra'}:${per}`, keys.main(name));
    this.rule = `${rate} ${per} ${burst ?? 0}`;
  }

  take(permits: number): Promise<number> {
    return this.transport.run(this.scripts.take, [this.key], [this.rule, permits]);
  }

  forecast(ahead: number, callers: { permits: number; patience: number }[]): Promise<number[]> {
    const list = callers.map(({ permits, patience }) => `${permits}:${patience}`).join(' ');
    return this.transport.run(this.scripts.forecast, [this.key], [this.rule, ahead, list]);
  }

  count(): Promise<number> {
    return this.transport.run(this.scripts.count, [this.key], [this.rule]);
  }
}

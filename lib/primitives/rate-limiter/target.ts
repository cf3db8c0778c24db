import { now } from '../../core/clock.js';
import type { Transport } from '../../core/redis/transport.js';
import { type Grant, Refusal, type Target } from '../../core/waiting/target.js';
import type { Waiter } from '../../core/waiting/waiter.js';
import type { LimiterScripts, Rule } from './limiter.lua.js';

/** Keeps one forecast short, as each caller in it may cost a search of the window. */
const FORECAST_SIZE = 100;

/** Only time frees a limiter's permits, so its line sleeps and listens to nothing. */
export class LimiterTarget implements Target<undefined, true> {
  readonly channels = [];
  readonly predictable = true;

  constructor(
    private readonly transport: Transport,
    private readonly scripts: LimiterScripts,
    readonly key: string,
    readonly rule: Rule,
  ) {}

  async attempt({ permits }: Waiter<undefined, true>): Promise<Grant<true> | Refusal> {
    const left = await this.transport.run(this.scripts.take, [this.key], [this.rule, permits]);
    return left < 0 ? new Refusal(-left) : { value: true, room: Math.max(1, Math.floor(left / permits)) };
  }

  count(): Promise<number> {
    return this.transport.run(this.scripts.count, [this.key], [this.rule]);
  }

  async screen(newcomers: Waiter<undefined, true>[], ahead: number): Promise<(Refusal | undefined)[]> {
    const refusals: (Refusal | undefined)[] = [];
    for (let start = 0; start < newcomers.length; start += FORECAST_SIZE) {
      const group = newcomers.slice(start, start + FORECAST_SIZE);
      const waits = await this.forecast(group, ahead);
      group.forEach(({ permits }, index) => {
        const wait = waits[index] ?? 0;
        refusals.push(wait > 0 ? new Refusal(wait) : undefined);
        if (wait === 0) ahead += permits;
      });
    }
    return refusals;
  }

  private async forecast(group: Waiter<undefined, true>[], ahead: number): Promise<number[]> {
    if (group.every(({ call }) => call.deadline === Infinity)) return [];
    const callers = group.map(({ permits, call: { deadline } }) => {
      const patience = Math.min(Math.max(0, Math.floor(deadline - now())), Number.MAX_SAFE_INTEGER);
      return `${permits}:${patience}`;
    });
    return this.transport.run(this.scripts.forecast, [this.key], [this.rule, ahead, callers.join(' ')]);
  }
}

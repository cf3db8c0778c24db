import { now } from '../../core/clock.js';
import { Busy, type Call, type Grant } from '../../core/waiting/call.js';
import { Waiter } from '../../core/waiting/waiter.js';
import type { LimiterStore } from './store.js';

/** Keeps one forecast short, as each caller in it may cost a search of the window. */
const FORECAST_SIZE = 100;

/** Only time refills a limiter, so it listens to no channel. Callers that cannot meet their deadline are rejected. */
export class LimiterWaiter extends Waiter<true> {
  readonly channels = [];
  /** The permits that were free after its last attempt. */
  remaining = 0;
  private state: 'new' | 'screened' | 'granted' = 'new';

  constructor(
    call: Call,
    permits: number,
    private readonly store: LimiterStore,
  ) {
    super(call, permits);
  }

  async attempt(): Promise<Grant<true> | Busy> {
    const reply = await this.store.take(this.permits);
    if (typeof reply === 'number') {
      this.state = 'granted';
      this.remaining = reply;
      return { value: true, room: Math.max(1, Math.floor(reply / this.permits)) };
    }
    const [wait, free] = reply;
    this.remaining = free;
    if (this.queue.id === '') return new Busy(wait);
    const retryAt = now() + wait;
    if (this.state === 'screened' && this.call.deadline < retryAt) this.queue.refuse(this, new Busy(wait));
    await this.screenNewcomers();
    return new Busy(Math.max(1, Math.ceil(retryAt - now())));
  }

  /** Rejects the newly queued callers that cannot be served before their deadline. */
  private async screenNewcomers(): Promise<void> {
    const { queue } = this;
    const newcomers = queue.back((waiter) => (waiter as LimiterWaiter).state === 'new') as LimiterWaiter[];
    let ahead = queue.permits;
    for (const waiter of newcomers) {
      waiter.state = 'screened';
      ahead -= waiter.permits;
    }
    // Grants of the same round may not have left the wait queue yet, and Redis has counted them already.
    for (
      let first = queue.head;
      first instanceof LimiterWaiter && first.state === 'granted';
      first = first.next
    )
      ahead -= first.permits;

    for (let start = 0; start < newcomers.length; start += FORECAST_SIZE) {
      const group = newcomers.slice(start, start + FORECAST_SIZE);
      const waits = await this.forecast(group, ahead);
      group.forEach((waiter, index) => {
        const wait = waits[index] ?? 0;
        if (wait > 0) queue.refuse(waiter, new Busy(wait));
        else ahead += waiter.permits;
      });
    }
  }

  private async forecast(group: Waiter[], ahead: number): Promise<number[]> {
    if (group.every(({ call }) => call.deadline === Infinity)) return [];
    const callers = group.map(({ permits, call: { deadline } }) => ({
      permits,
      patience: Math.min(Math.max(0, Math.floor(deadline - now())), Number.MAX_SAFE_INTEGER),
    }));
    return this.store.forecast(ahead, callers);
  }
}

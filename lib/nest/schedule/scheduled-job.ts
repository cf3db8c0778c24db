import { Alarm, now } from '../../core/clock.js';
import type { Ticks } from '../../primitives/ticks/ticks.js';
import { lastTick, ticksBetween, type Timetable } from './timetable.js';

/** How far back a replica that starts looks for ticks that one with a slower clock may not live to see. */
const CLOCK_SKEW = 10_000;
/** How far back a replica makes up for ticks that passed while its event loop was blocked. */
const CATCH_UP = 60_000;
/** A scheduler whose call is this late, though timers run, has been stopped. */
const GRACE = 500;

/** One replica's view of a job: it turns the scheduler's calls, which may be late or missing, into ticks. */
export class ScheduledJob {
  /** The ticks up to this time are dealt with. Undefined while no scheduler is known to be calling. */
  private seenUntil: number | undefined;
  private stopped: Alarm | undefined;

  constructor(
    private readonly timetable: Timetable,
    private readonly ticks: Ticks,
  ) {}

  /** Resolves to whether this replica should check for missed ticks now. The job's first replica has none. */
  async start(startedAt: number): Promise<boolean> {
    const time = Date.now();
    if (this.seenUntil === undefined) {
      this.advance(time);
      this.seenUntil = startedAt;
    }
    const since = await this.ticks.join(startedAt, this.gapAfter(time));
    if (since === startedAt) return false;
    this.seenUntil = Math.min(startedAt, Math.max(since, startedAt - CLOCK_SKEW - this.timetable.lag));
    return true;
  }

  call<T>(time: number, job: () => Promise<T>): Promise<T | undefined> {
    const { timetable, seenUntil } = this;
    const from = Math.max(seenUntil ?? time, time - CATCH_UP - timetable.lag);
    let ticks = ticksBetween(timetable, from, time);
    if (ticks.length === 0 && (seenUntil === undefined || timetable.next(seenUntil) <= time))
      ticks = lastTick(timetable, time);
    return this.ticks.run(ticks, this.advance(time), job);
  }

  /** Returns the time until the next call. */
  private advance(time: number): number {
    const gap = this.gapAfter(time);
    this.seenUntil = time;
    this.stopped?.cancel();
    const forget = (): void => {
      if (this.stopped === alarm) this.seenUntil = undefined;
    };
    // After a blocked event loop Node may run this timer before the scheduler's, though it is due later.
    const alarm = (this.stopped = new Alarm(now() + gap + GRACE, () => setImmediate(forget), false));
    return gap;
  }

  private gapAfter(time: number): number {
    const next = this.timetable.next(time);
    return next === Infinity ? 0 : next - time + this.timetable.lag;
  }
}

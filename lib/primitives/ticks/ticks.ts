import { now } from '../../core/clock.js';
import {
  ClientClosedError,
  LockLostError,
  messageOf,
  quote,
  RedisUnavailableError,
} from '../../core/errors.js';
import { Acquisition } from '../../core/holds/acquisition.js';
import type { Hold } from '../../core/holds/hold.js';
import type { Holds } from '../../core/holds/holds.js';
import type { Lockable } from '../../core/holds/lockable.js';
import { DEFAULT_REQUEST_WAIT } from '../../options.js';
import { CLAIMED, GIVEN_UP, MAX_STARTS, type TickStore } from './store.js';

export interface TickSettings {
  readonly overlap: boolean;
  readonly rerun: boolean;
  readonly waitTime: number | undefined;
}

/** How long each step is retried through an outage. */
const RETRY_TIME = 120_000;
/** How long a tick is remembered after the next is due. It must outlast the retries and any clock's error. */
const RETENTION = 300_000;

/**
 * Runs each tick of one job once over all replicas. A replica announces a tick when its clock says so,
 * and then competes for every tick that is due. So a tick survives whoever announced it.
 */
export class Ticks {
  private readonly competing = new Set<number>();

  constructor(
    private readonly name: string,
    private readonly settings: TickSettings,
    private readonly holds: Holds,
    private readonly store: TickStore,
    private readonly lockOf: (name: string) => Lockable,
  ) {}

  /** Resolves to when the job first started: no earlier tick needs to run. `gap` is the time until the next tick. */
  join(time: number, gap: number): Promise<number> {
    return this.retrying(() => this.store.join(time, gap + RETENTION));
  }

  /**
   * Resolves once the due ticks have been run by someone, to the result of the last that ran here. A tick
   * that an earlier call is competing for is left to that call.
   */
  async run<T>(ticks: number[], gap: number, job: () => Promise<T>): Promise<T | undefined> {
    const life = gap + RETENTION;
    const due = await this.retrying(() => this.store.announce(ticks, life));
    const runs = due.filter((tick) => !this.competing.has(tick)).map((tick) => this.compete(tick, life, job));
    const outcomes = await Promise.allSettled(runs);
    const errors = outcomes.flatMap((each) => (each.status === 'rejected' ? [each.reason as Error] : []));
    for (const error of errors.slice(1))
      this.holds.log.error(`The job ${quote(this.name)} failed: ${messageOf(error)}`);
    if (errors.length > 0) throw errors[0]!;
    return outcomes.flatMap((each) => (each.status === 'fulfilled' ? each.value : [])).at(-1);
  }

  /** Resolves to the job's result if it ran here. */
  private async compete<T>(tick: number, life: number, job: () => Promise<T>): Promise<T[]> {
    // The same for every attempt, so that a claim whose answer never came is still ours.
    const id = this.holds.identity.next();
    let result: Promise<T> | undefined;
    const attempt = async (hold: Hold): Promise<void> => {
      const reply = await this.store.claim(tick, id, this.settings.rerun, life);
      if (reply === GIVEN_UP) {
        this.holds.log.error(
          `The job ${quote(this.name)} was started ${MAX_STARTS} times for ${new Date(tick).toISOString()} and never ended. That tick is given up.`,
        );
      }
      if (reply !== CLAIMED) return;
      if (!hold.held) throw new RedisUnavailableError('Redis granted a tick only after its lock was lost.');
      await Promise.allSettled([(result = job())]);
      await this.finish(tick);
    };
    this.competing.add(tick);
    try {
      await this.retrying(() => this.underLock(tick, attempt));
    } catch (error) {
      // A tick that has not started stays due, for another replica.
      const isHarmless =
        result === undefined && (error instanceof ClientClosedError || error instanceof LockLostError);
      if (!isHarmless) throw error;
    } finally {
      this.competing.delete(tick);
    }
    return result === undefined ? [] : [await result];
  }

  private underLock(tick: number, fn: (hold: Hold) => Promise<void>): Promise<void> {
    const lock = this.lockOf(this.settings.overlap ? `tick:${tick}:${this.name}` : `job:${this.name}`);
    const call = new Acquisition(this.holds, [lock], { label: this.name });
    call.expectsLongWait = true;
    return call.run(fn, () => new RedisUnavailableError('The wait for a tick was refused.'));
  }

  /** Never rejects: the job has run, and must not be tried again. */
  private async finish(tick: number): Promise<void> {
    const { name, holds, settings } = this;
    // Long enough by default that the ticks behind a dead runner's lock are all run.
    const { waitTime = Math.max(DEFAULT_REQUEST_WAIT, 2 * holds.watchdog) } = settings;
    const finish = (): Promise<number> => this.store.finish(tick, settings.overlap ? Infinity : waitTime);
    try {
      const skipped = await (settings.rerun ? this.retrying(finish) : finish());
      if (skipped === 0 || waitTime === 0) return;
      holds.log.warn(
        `skipped ${name}`,
        `The job ${quote(name)} is slower than its schedule, so ${skipped} of its ticks were skipped. Raise waitTime, or allow overlap.`,
      );
    } catch (error) {
      if (settings.rerun)
        holds.log.warn(
          `finish ${name}`,
          `The job ${quote(name)} has run, but may be rerun. ${messageOf(error)}`,
        );
    }
  }

  /** Retries through an outage for RETRY_TIME from the first failure. No retry starts later, even after a pause. */
  private async retrying<T>(step: () => Promise<T>): Promise<T> {
    try {
      return await step();
    } catch (first) {
      if (!(first instanceof RedisUnavailableError)) throw first;
      const until = now() + RETRY_TIME;
      let last: Promise<T> | undefined;
      await this.holds.transport.persist(until, async () => now() < until && (last = step()));
      if (last === undefined) throw first;
      return last;
    }
  }
}

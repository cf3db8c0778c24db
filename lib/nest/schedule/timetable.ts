import { InvalidArgumentError } from '../../core/errors.js';
import { loadCron } from '../optional-peers.js';

/** When a job's ticks are, in milliseconds since 1970. All replicas must work out the same. */
export interface Timetable {
  /** How long after a tick the scheduler's call for it may come. */
  readonly lag: number;
  /** The first tick after that time, or Infinity. */
  next(after: number): number;
}

/** No schedule has a longer gap than that between two 29ths of February. */
const LONGEST_GAP = 9 * 366 * 86_400_000;
const MINUTE = 60_000;
/** No clock is ever put back by more. */
const LONGEST_REPEAT = 180 * MINUTE;

/** Each replica's interval has a phase of its own, so the ticks are the multiples of the period. */
export function every(period: number): Timetable {
  return { lag: period, next: (after) => (Math.floor(after / period) + 1) * period };
}

export function onlyAt(time: number): Timetable {
  return { lag: 0, next: (after) => (after < time ? time : Infinity) };
}

/**
 * The ticks of a cron expression. The scheduler's own library reads the expression, on a wall clock that
 * never changes. Summer time is worked out here, because that library's answers around a change depend on
 * when it is asked: a time that the clock skips is due at the jump, and one that it repeats is due only
 * the first time, unless the job runs in every hour.
 */
export async function cronTimetable(
  expression: string,
  timeZone: string | undefined,
  utcOffset: number | undefined,
): Promise<Timetable> {
  const { CronTime } = await loadCron();
  const pattern = new CronTime(expression, 'UTC');
  const [, , hours] = pattern.toJSON();
  const nextOnWall = (wall: number): number => pattern.getNextDateFrom(new Date(wall), 'UTC').toMillis();
  const zoned = pattern.getNextDateFrom(new Date(), 'UTC').setZone(timeZone || 'system');
  if (!zoned.isValid)
    throw new InvalidArgumentError(`@Cron has a bad timeZone: ${zoned.invalidExplanation}.`);
  const offsetAt = (time: number): number =>
    (utcOffset ?? zoned.plus(time - zoned.toMillis()).offset) * MINUTE;

  function isRepeat(time: number): boolean {
    const putBack = offsetAt(time - LONGEST_REPEAT) - offsetAt(time);
    return putBack > 0 && offsetAt(time - putBack) !== offsetAt(time);
  }

  function next(after: number, offset = offsetAt(after)): number {
    const wall = nextOnWall(after + offset);
    const tick = wall - offset;
    if (offsetAt(tick) === offset) return hours !== '*' && isRepeat(tick) ? next(tick) : tick;
    const change = firstWhen(after, tick, (time) => offsetAt(time) !== offset);
    return wall < change + offsetAt(change) ? change : next(change - 1, offsetAt(change));
  }

  return { lag: 0, next: (after) => next(after) };
}

/** The first whole millisecond after `low`, up to `high`, at which a condition has become true for good. */
function firstWhen(low: number, high: number, isTrue: (time: number) => boolean): number {
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    if (isTrue(middle)) high = middle;
    else low = middle;
  }
  return high;
}

/** The ticks after `from`, up to `until`. */
export function ticksBetween(timetable: Timetable, from: number, until: number): number[] {
  const ticks = [];
  for (let tick = timetable.next(from); tick <= until; tick = timetable.next(tick)) ticks.push(tick);
  return ticks;
}

/** The last tick up to that time, if there is one. */
export function lastTick(timetable: Timetable, until: number): number[] {
  const isPastIt = (time: number): boolean => timetable.next(time) > until;
  for (let span = 1000; span < 2 * LONGEST_GAP; span *= 2)
    if (!isPastIt(until - span)) return [firstWhen(until - span, until, isPastIt)];
  return [];
}

import { InvalidArgumentError } from '../../core/errors.js';
import { loadCron } from '../optional-peers.js';
import { firstWhen, type Timetable } from './timetable.js';

const MINUTE = 60_000;
/** No clock is ever put back by more. */
const LONGEST_REPEAT = 180 * MINUTE;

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

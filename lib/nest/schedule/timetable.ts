/** When a job's ticks are, in milliseconds since 1970. All replicas must work out the same. */
export interface Timetable {
  /** How long after a tick the scheduler's call for it may come. */
  readonly lag: number;
  /** The first tick after that time, or Infinity. */
  next(after: number): number;
}

/** No schedule has a longer gap than that between two 29ths of February. */
const LONGEST_GAP = 9 * 366 * 86_400_000;

/** Each replica's interval has a phase of its own, so the ticks are the multiples of the period. */
export function every(period: number): Timetable {
  return { lag: period, next: (after) => (Math.floor(after / period) + 1) * period };
}

export function onlyAt(time: number): Timetable {
  return { lag: 0, next: (after) => (after < time ? time : Infinity) };
}

/** The first whole millisecond after `low`, up to `high`, at which a condition has become true for good. */
export function firstWhen(low: number, high: number, isTrue: (time: number) => boolean): number {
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

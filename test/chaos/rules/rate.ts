import type { Entry, History, LimiterRule } from '../history.js';
import { byName, byStart, type Finding, mayBeLost } from './rule.js';

/** Redis counts on the wall clock, which may be slewed against the history's. */
const CLOCK_SLACK = 1;
/** How many periods one comparison looks across. */
const HORIZON = 4;

function allowance({ rate, per, burst }: LimiterRule, time: number): number {
  return burst === undefined ? rate * (Math.floor(time / per) + 1) : burst + (time * rate) / per;
}

/** No stretch of time wholly contains more granted calls than the rule allows in it. */
export function* rate(history: History): Iterable<Finding> {
  for (const [name, unordered] of byName(history.charge)) {
    const charges = byStart(unordered);
    for (const [index, first] of charges.entries()) {
      const limit = first.from + HORIZON * first.per;
      const following: Entry<'charge'>[] = [];
      for (let next = index; next < charges.length && charges[next]!.from < limit; next++)
        following.push(charges[next]!);
      following.sort((a, b) => a.until - b.until);

      const exceed = (counted: Entry<'charge'>[]) =>
        counted.some(({ until }, before) => before + 1 > allowance(first, until - first.from + CLOCK_SLACK));
      if (!exceed(following)) continue;
      const kept = following.filter((charge) => !mayBeLost(history, charge));
      yield {
        message: `${name} granted more than its rate`,
        evidence: first,
        excused: exceed(kept) ? undefined : 'limiter charge lost in a failover',
      };
    }
  }
}

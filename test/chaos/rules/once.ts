import type { History } from '../history.js';
import { byName, type Finding, mayBeLost } from './rule.js';

/** A duplicate is answered only after a run, and no run begins once one has been answered. */
export function* once(history: History): Iterable<Finding> {
  const runs = byName(history.run);
  for (const duplicate of history.duplicate ?? []) {
    const { name, until } = duplicate;
    const times = (runs.get(name) ?? []).map(({ at }) => at);
    if (!times.some((at) => at <= until))
      yield { message: `${name} was answered without a run`, evidence: duplicate };
    if (!times.some((at) => at > until)) continue;
    const excused = mayBeLost(history, duplicate) ? 'unconfirmed record lost in a failover' : undefined;
    yield { message: `${name} ran again after it was recorded`, evidence: duplicate, excused };
  }
}

/** There are no more runs than ticks, and fewer only by those that a killed worker may have taken along. */
export function* ticks({ announced = [], tickRun = [], kill = [] }: History): Iterable<Finding> {
  const evidence = {
    ticks: new Set(announced.map(({ tick }) => tick)).size,
    runs: tickRun.length,
    kills: kill.length,
  };
  if (evidence.runs > evidence.ticks) yield { message: 'A tick ran twice', evidence };
  // One that it had claimed, and one that it had not yet announced.
  if (evidence.runs < evidence.ticks - 2 * evidence.kills) yield { message: 'A tick never ran', evidence };
}

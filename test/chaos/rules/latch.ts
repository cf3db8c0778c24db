import type { History } from '../history.js';
import { byName, type Finding, mayBeLost } from './rule.js';

/** A latch has counted every acknowledged `countDown()`, and none twice. An opening is a count of 0. */
export function* latch(history: History): Iterable<Finding> {
  const sets = byName(history.latchSet);
  const countDowns = byName(history.countDown);
  for (const seen of history.latchSeen ?? []) {
    const set = sets.get(seen.name)![0]!;
    const begun = (countDowns.get(seen.name) ?? []).filter(({ from }) => from < seen.until);
    const done = begun.flatMap(({ from, until = Infinity }) => (until < seen.from ? [{ from, until }] : []));
    const evidence = { set, begun, seen };
    if (seen.count < set.count - begun.length) {
      yield { message: `${seen.name} counted down too far`, evidence };
    } else if (seen.count > set.count - done.length) {
      const kept = done.filter((call) => !mayBeLost(history, call));
      const excused = seen.count <= set.count - kept.length ? 'countDown lost in a failover' : undefined;
      yield { message: `${seen.name} missed a countDown`, evidence, excused };
    }
  }
}

import type { History } from '../history.js';
import { byStart, duringSplit, type Finding, groupBy } from './rule.js';

/** No read gets a version older than one whose write had returned before the read began. */
export function* freshReads(history: History): Iterable<Finding> {
  const writesByKey = groupBy(history.cacheWrite, ({ key }) => key);
  for (const [key, reads] of groupBy(history.cacheRead, (read) => read.key)) {
    const pending = (writesByKey.get(key) ?? []).sort((a, b) => b.at - a.at);
    let newest: (typeof pending)[number] | undefined;
    for (const read of byStart(reads)) {
      while (pending.length > 0 && pending.at(-1)!.at < read.from) {
        const write = pending.pop()!;
        if (newest === undefined || write.version > newest.version) newest = write;
      }
      if (newest === undefined || read.version >= newest.version) continue;
      yield {
        message: `A read of ${key} was stale`,
        evidence: { write: newest, read },
        excused: duringSplit(history, read) ? 'cache hit on a replaced master' : undefined,
      };
    }
  }
}

import type { History, HoldEntry } from '../history.js';
import { byName, byStart, duringSplit, type Finding } from './rule.js';

const total = (holds: HoldEntry[]) => holds.reduce((sum, { share }) => sum + share, 0);

/** Live holds never take more than a name's capacity. This is exclusion and the permit limit alike. */
export function* capacity(history: History): Iterable<Finding> {
  for (const [name, holds] of byName(history.hold)) {
    let live: HoldEntry[] = [];
    for (const hold of byStart(holds)) {
      live = [...live.filter(({ until }) => until > hold.from), hold];
      if (total(live) <= hold.capacity) continue;
      const confirmed = live.filter((other) => !restsOnLostRenewal(history, other, hold.from));
      yield {
        message: `${name} had more live holders than it allows`,
        evidence: live,
        excused: total(confirmed) <= hold.capacity ? 'renewal on a replaced master' : undefined,
      };
    }
  }
}

/** Replicas confirm the first lease of a hold, and no renewal. */
function restsOnLostRenewal(history: History, { calledAt, from, lease }: HoldEntry, time: number): boolean {
  if (lease === undefined || time < calledAt + lease) return false;
  return duringSplit(history, { from: Math.max(from, time - lease), until: time });
}

export function* tokens(history: History): Iterable<Finding> {
  for (const [name, holds] of byName(history.hold?.filter(({ token }) => token !== undefined))) {
    const ordered = byStart(holds);
    for (const [index, hold] of ordered.slice(1).entries()) {
      const earlier = ordered[index]!;
      if (hold.token! <= earlier.token!)
        yield { message: `A token of ${name} did not grow`, evidence: [earlier, hold] };
    }
  }
}

/** Each write adds one to what it read, so two of the same value mean that one was overwritten. */
export function* fencedWrites({ fencedWrite = [], end = [] }: History): Iterable<Finding> {
  const seen = new Set<number>();
  for (const write of fencedWrite) {
    if (seen.has(write.value) || end.some(({ ledger }) => ledger < write.value))
      yield { message: 'An acknowledged write was lost', evidence: write };
    seen.add(write.value);
  }
}

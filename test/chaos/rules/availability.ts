import type { History } from '../history.js';
import { byName, type Finding } from './rule.js';

/** Nobody else wants the witness's names. */
export const WITNESS_LIMIT = 5000;
/** A worker's name may pass through several holders who are paused or cut off, and each keeps it for a lease. */
const WORKER_LIMIT = 12_000;

/** After each fault, every name is granted again in time. The clock stops during the servers' later faults. */
export function* availability(history: History): Iterable<Finding> {
  const { outage = [], healed = [], witnessed = [], hold = [], step = [] } = history;
  const ends = [...outage.map(({ fault, until }) => ({ fault, at: until })), ...healed];
  const lastStep = step.reduce((last, { at }) => Math.max(last, at), -Infinity);
  const calmBetween = (from: number, to: number) =>
    outage.reduce(
      (calm, span) => calm - Math.max(0, Math.min(to, span.until) - Math.max(from, span.from)),
      to - from,
    );
  // A counter semaphore, which has no lease, rightly loses the permits of the dead.
  const leased = hold
    .filter(({ lease }) => lease !== undefined)
    .map(({ name, from }) => ({ name, at: from }));

  for (const [grants, limit] of [
    [witnessed, WITNESS_LIMIT],
    [leased, WORKER_LIMIT],
  ] as const) {
    for (const [name, entries] of byName<{ name: string; at: number }>(grants)) {
      const times = entries.map(({ at }) => at).sort((a, b) => a - b);
      for (const { fault, at } of ends) {
        const blockedFor = Math.round(calmBetween(at, times.find((time) => time >= at) ?? lastStep));
        if (blockedFor > limit)
          yield { message: `${name} stayed blocked`, evidence: { fault, at, blockedFor } };
      }
    }
  }
}

import type { Entry, History } from '../history.js';
import { byName, type Finding, mayBeLost } from './rule.js';

/** How long a client may need to hand back the permit of a failed acquire: the longest fault, and a retry. */
const GIVE_BACK_TIME = 10_000;

export function* leaks(history: History): Iterable<Finding> {
  const [end] = history.end ?? [];
  if (end === undefined) return yield { message: 'The final state was not recorded' };
  for (const name of end.held) yield { message: `${name} is still held` };
  for (const key of end.immortalKeys) yield { message: `${key} never expires` };

  const loans = byName(history.loan);
  for (const semaphore of end.semaphores) {
    const { name, free, capacity } = semaphore;
    const all = loans.get(name) ?? [];
    // A counter semaphore has no owner, so a permit that nobody released is rightly gone.
    const unreleased = all.filter((loan) => loan.state === 'open' || diedOwing(history, loan));
    const missing = capacity - free - unreleased.length;
    if (free > capacity) yield { message: `${name} gained permits`, evidence: semaphore };
    if (missing <= 0) continue;
    const doubtful = all.filter((loan) => !unreleased.includes(loan) && returnMayBeLost(history, loan));
    const excused = missing <= doubtful.length ? 'semaphore release lost in a failover' : undefined;
    yield { message: `${name} lost permits`, evidence: semaphore, excused };
  }
}

function diedOwing({ kill = [] }: History, { state, by, until }: Entry<'loan'>): boolean {
  return (
    state === 'acquireFailed' && kill.some(({ victim, at }) => victim === by && at < until + GIVE_BACK_TIME)
  );
}

function returnMayBeLost(history: History, { state, from, until }: Entry<'loan'>): boolean {
  if (state === 'refused') return false;
  return mayBeLost(history, { from, until: state === 'returned' ? until : until + GIVE_BACK_TIME });
}

export function* surprises({ surprise = [] }: History): Iterable<Finding> {
  for (const { by, message } of surprise) yield { message: `${by}: ${message}` };
}

/** A primitive that grants nothing breaks no other rule. Each must work among the faults, and after them. */
export function* progress({ step = [], calm = [] }: History, workloads: string[]): Iterable<Finding> {
  const calmAt = calm[0]?.at ?? Infinity;
  for (const name of workloads) {
    const successes = step.filter(({ workload, outcome }) => workload === name && outcome === 'ok');
    if (!successes.some(({ at }) => at < calmAt))
      yield { message: `${name} made no progress among the faults` };
    if (!successes.some(({ at }) => at >= calmAt))
      yield { message: `${name} made no progress after the faults` };
  }
}

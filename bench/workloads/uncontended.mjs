import { LOCK_PEERS, OURS } from '../contenders/index.mjs';
import { repeat, sampleThroughput, times } from './shared.mjs';

const nothing = async () => {};

function uncontended(name, title, tasks, contenders) {
  const names = times(tasks, (task) => `order:${task}`);
  return {
    name,
    title,
    contenders,
    // These are bound by CPU. The compiler takes about two seconds to settle, and a shared machine's speed drifts within one.
    warmUps: () => 4,
    slices: 5,
    // Only with one task is every read from a socket one round trip.
    metrics: ['rate', ...(tasks === 1 ? ['roundTrips'] : []), 'redisCpu', 'longestScript'],
    createJobs: (contender) => ({
      run: (seconds) => repeat(tasks, seconds, (task) => contender.withLock(names[task], nothing)),
    }),
    sample: sampleThroughput,
  };
}

const everyone = [OURS, ...LOCK_PEERS, 'raw'];

export const single = uncontended('single', 'Lock and release, one task', 1, everyone);
export const distinct = uncontended('distinct', '64 tasks on distinct names', 64, everyone);
export const distinctTenfold = uncontended('distinct-x10', '640 tasks on distinct names', 640, [OURS]);
export const decorator = uncontended('decorator', 'A decorator beside withLock, 64 tasks', 64, [
  OURS,
  'ours-decorator',
]);

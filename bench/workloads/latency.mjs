import { randomUUID } from 'node:crypto';
import { LOCK_PEERS, OTHER_STORES, OURS } from '../contenders/index.mjs';
import { Alarm } from '../harness/alarm.mjs';
import { now } from '../harness/probes.mjs';
import { sum } from '../harness/statistics.mjs';
import { contend, contentionMetrics } from './contention.mjs';

const WARM_UP_SECONDS = 0.75;

function checkNoOverlap(spans) {
  const ordered = spans.toSorted((a, b) => a.entered - b.entered);
  const overlaps = ordered.filter(({ entered }, index) => index > 0 && entered < ordered[index - 1].left);
  if (overlaps.length > 0) throw new Error(`${overlaps.length} sections began before the last one had ended`);
}

/** `section` is in milliseconds. A sample lasts `length` times `--seconds`. */
function distant(name, { tasks, section, length, peers }) {
  const contenders = [OURS, 'ours-replica', 'ours-far-replica', ...peers, ...OTHER_STORES, 'no-lock'];
  return {
    name,
    title: `Latency, one hot name, 4 processes × ${tasks} ${tasks === 1 ? 'task' : 'tasks'}, ${section} ms section`,
    contenders,
    metrics: [
      'rate',
      'p99Wait',
      'longestWait',
      'smallestShare',
      'largestShare',
      'section',
      'delay',
      'proxyCpu',
    ],
    latency: true,
    // The longer the section, the less the rounds differ.
    rounds: () => (section < 10 ? 5 : 2),
    processes: (contender) => (contender === 'no-lock' ? 1 : 4),
    // Each of its waits leaves a timer that sends a command a lease later, during someone else's turn.
    restart: ['node-redisson'],

    createJobs(contender) {
      const alarm = new Alarm();
      return {
        async run(input) {
          const spans = [];
          const result = await contend(contender, input, async (entered) => {
            await alarm.until(entered + section);
            spans.push({ entered, left: now() });
          });
          return { ...result, spans };
        },
      };
    },

    async sample({ workers, proxy, seconds, warmUp }) {
      const duration = warmUp ? WARM_UP_SECONDS : length * seconds;
      const input = {
        name: `hot:${randomUUID()}`,
        tasks: workers.length === 1 ? 1 : tasks,
        deadline: now() + duration * 1000,
      };
      const { result, ...network } = await proxy.during(() =>
        Promise.all(workers.map((worker) => worker.call('run', input))),
      );
      const spans = result.flatMap((each) => each.spans);
      checkNoOverlap(spans);
      return {
        ...contentionMetrics(result, duration),
        ...network,
        section: sum(spans.map(({ entered, left }) => left - entered)) / spans.length,
      };
    },
  };
}

// Every peer runs the first. For the time that the others take, they keep the peer that polls fastest.
const FEW_PEERS = ['redis-semaphore'];

export const LATENCY_WORKLOADS = [
  distant('latency', { tasks: 16, section: 2, length: 3, peers: LOCK_PEERS }),
  distant('latency-4x1', { tasks: 1, section: 2, length: 2, peers: FEW_PEERS }),
  // Serving all 64 tasks once takes 1.3 s, and a sample must outlast that to show their waits.
  distant('latency-20ms', { tasks: 16, section: 20, length: 6, peers: FEW_PEERS }),
  distant('latency-4x1-20ms', { tasks: 1, section: 20, length: 2, peers: FEW_PEERS }),
];

import { OURS, RENEWING_PEERS } from '../contenders/index.mjs';
import { commandsPerSecond, heapBytes } from '../harness/probes.mjs';
import { sum } from '../harness/statistics.mjs';
import { gate, times } from './shared.mjs';

const STEP = 1000;

function holding(name, { count, lease, contenders, ...rest }) {
  return {
    name,
    title: `${count.toLocaleString('en')} held locks, ${lease / 1000} s lease`,
    contenders,
    metrics: ['commands', 'lost', 'heapBytes', 'redisBytes', 'redisCpuHeld', 'longestScript'],
    lease,
    restart: contenders,
    warmUps: () => 0,
    ...rest,

    createJobs(contender, redis) {
      const steps = [];
      let heapBefore;

      async function takeStep(first, length) {
        const names = times(length, (index) => `order:${first + index}`);
        const allEntered = gate();
        const exit = gate();
        let entered = 0;
        const body = () => {
          if (++entered === length) allEntered.open();
          return exit.opened;
        };
        const calls = names.map((each) => contender.withLock(each, body));
        await Promise.race([allEntered.opened, Promise.all(calls)]);
        return { names, exit, calls };
      }

      return {
        async take(size) {
          heapBefore = heapBytes();
          for (let first = 0; first < size; first += STEP)
            steps.push(await takeStep(first, Math.min(STEP, size - first)));
        },
        // After one whole lease, only a lock that was renewed is still there.
        keep: () => commandsPerSecond(lease),
        async countKeys() {
          const found = [];
          for (const { names } of steps) found.push(await redis.exists(names.map(contender.keyOf)));
          return sum(found);
        },
        heapGrowth: () => heapBytes() - heapBefore,
        async release() {
          let rejected = 0;
          for (const { exit, calls } of steps) {
            exit.open();
            rejected += (await Promise.allSettled(calls)).filter(
              ({ status }) => status === 'rejected',
            ).length;
          }
          return rejected;
        },
      };
    },

    async sample({ contender, workers: [worker], server, size = count }) {
      await worker.call('take', size);
      const { result: commands, cpu } = await server.during(() => worker.call('keep'));
      const expired = size - (await worker.call('countKeys'));
      const redisBytes = (await server.bytes()) / size;
      const heapBytes = (await worker.call('heapGrowth')) / size;
      // Our release rejects for a hold that the client gave up on, even if its key outlived that.
      const lost = expired === 0 && contender === OURS ? await worker.call('release') : expired;
      return { commands, lost, heapBytes, redisBytes, redisCpuHeld: cpu / size / (lease / 1000) };
    },
  };
}

export const held = holding('held', {
  count: 10_000,
  lease: 3000,
  contenders: [OURS, ...RENEWING_PEERS],
  rounds: () => 2,
});

const MILLION = 1_000_000;

export const heldMillion = holding('held-million', {
  count: MILLION,
  size: MILLION,
  // The default.
  lease: 30_000,
  contenders: [OURS],
  rounds: () => 1,
  nodeFlags: ['--max-old-space-size=8192'],
});

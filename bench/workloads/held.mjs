import { OURS, RENEWING_PEERS } from '../contenders/index.mjs';
import { commandsPerSecond, heapBytes } from '../harness/probes.mjs';
import { sum } from '../harness/statistics.mjs';
import { gate, times } from './shared.mjs';

const LEASE = 3000;
const STEP = 1000;

function holding(name, count, contenders) {
  return {
    name,
    title: `${count.toLocaleString('en')} held locks, 3 s lease`,
    contenders,
    metrics: ['commands', 'lost', 'heapBytes', 'redisBytes', 'redisCpuHeld', 'longestScript'],
    lease: LEASE,
    restart: contenders,
    warmUps: () => 0,

    createJobs(contender, redis) {
      const steps = [];
      let heapBefore;

      async function takeStep(step) {
        const names = times(STEP, (index) => `order:${step * STEP + index}`);
        const allEntered = gate();
        const exit = gate();
        let entered = 0;
        const body = () => {
          if (++entered === STEP) allEntered.open();
          return exit.opened;
        };
        const ended = Promise.all(names.map((each) => contender.withLock(each, body)));
        await Promise.race([allEntered.opened, ended]);
        return { names, exit, ended };
      }

      return {
        async take() {
          heapBefore = heapBytes();
          for (let step = 0; step < count / STEP; step++) steps.push(await takeStep(step));
        },
        // After one whole lease, only a lock that was renewed is still there.
        keep: () => commandsPerSecond(LEASE),
        async countLost() {
          const found = [];
          for (const { names } of steps) found.push(await redis.exists(names.map(contender.keyOf)));
          return count - sum(found);
        },
        heapBytes: () => (heapBytes() - heapBefore) / count,
        async release() {
          for (const { exit, ended } of steps) {
            exit.open();
            await ended;
          }
        },
      };
    },

    async sample({ contender, workers: [worker], server }) {
      await worker.call('take');
      const { result: commands, cpu } = await server.during(() => worker.call('keep'));
      const lost = await worker.call('countLost');
      const redisBytes = (await server.bytes()) / count;
      const heapBytes = await worker.call('heapBytes');
      // Our release rejects for a hold that the client gave up on, even if its key outlived that.
      if (contender === OURS && lost === 0) await worker.call('release');
      return { commands, lost, heapBytes, redisBytes, redisCpuHeld: cpu / count / (LEASE / 1000) };
    },
  };
}

export const held = holding('held', 10_000, [OURS, ...RENEWING_PEERS]);
export const heldTenfold = holding('held-x10', 100_000, [OURS]);

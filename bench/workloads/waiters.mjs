import { setTimeout as sleep } from 'node:timers/promises';
import { LOCK_PEERS, OURS } from '../contenders/index.mjs';
import { commandsPerSecond, heapBytes } from '../harness/probes.mjs';
import { checkNoUpdateLost, hold, increment, times } from './shared.mjs';

const SETTLE_TIME = 300;
const COUNTING_TIME = 1000;

function waiting(name, count, contenders) {
  return {
    name,
    title: `${count.toLocaleString('en')} waiters on one held name`,
    contenders,
    metrics: ['commands', 'heapBytes', 'redisBytes', 'redisCpu', 'longestScript'],
    rounds: () => 2,
    processes: () => 2,
    restart: contenders,
    warmUps: () => 0,

    createJobs(contender, redis) {
      let release;
      let served;
      let entered = 0;
      const section = () => {
        entered++;
        return increment(redis);
      };
      return {
        async take() {
          release = await hold(contender, 'busy');
        },
        release: () => release(),
        // Loads code and scripts, which are no waiter's bytes.
        prime: () => Promise.all(times(2, () => contender.withLock('spare', () => sleep(1)))).then(() => {}),
        async wait() {
          const before = heapBytes();
          served = Promise.all(times(count, () => contender.withLock('busy', section)));
          // The round trip lets the first attempts leave before the time to settle starts.
          await redis.ping();
          await sleep(SETTLE_TIME);
          const commands = await commandsPerSecond(COUNTING_TIME);
          if (entered > 0) throw new Error(`${entered} waiters entered a lock that was held`);
          return { commands, heapBytes: (heapBytes() - before) / count };
        },
        served: () => served.then(() => {}),
      };
    },

    async sample({ contender, workers: [holder, waiter], server }) {
      await Promise.all([holder.call('take'), waiter.call('prime')]);
      const before = await server.bytes();
      const sample = await waiter.call('wait');
      sample.redisBytes = ((await server.bytes()) - before) / count;
      // Serving the queue shows whether our cost per waiter is flat. Peers can take minutes over it.
      if (contender === OURS) {
        const { cpu } = await server.during(() =>
          Promise.all([holder.call('release'), waiter.call('served')]),
        );
        await checkNoUpdateLost(server, count);
        sample.redisCpu = cpu / count;
      }
      return sample;
    },
  };
}

export const waiters = waiting('waiters', 1000, [OURS, ...LOCK_PEERS]);
export const waitersTenfold = waiting('waiters-x10', 10_000, [OURS]);

import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { LOCK_PEERS, OURS } from '../contenders/index.mjs';
import { now } from '../harness/probes.mjs';
import { median } from '../harness/statistics.mjs';
import { checkNoUpdateLost, hold, increment } from './shared.mjs';

// The hold outlasts the waiter's first attempt, and varies so that releases fall all over a poller's interval.
const holdTime = () => 10 + Math.random() * 25;

export const handoff = {
  name: 'handoff',
  title: 'Release in one process to entry in another',
  contenders: [OURS, ...LOCK_PEERS],
  metrics: ['handoff'],
  processes: () => 2,

  createJobs(contender, redis) {
    let release;
    let stamp;
    let waiting;
    return {
      async take(name) {
        release = await hold(contender, name, async () => {
          await increment(redis);
          stamp = now();
        });
      },
      wait(name) {
        waiting = contender.withLock(name, async () => {
          stamp = now();
          await increment(redis);
        });
      },
      async release(milliseconds) {
        await sleep(milliseconds);
        await release();
        // Answering now would wake a third process in the middle of what is being timed.
        await sleep(3);
        return stamp;
      },
      async entered() {
        await waiting;
        return stamp;
      },
    };
  },

  async sample({ workers: [holder, waiter], server, seconds }) {
    const delays = [];
    const deadline = now() + seconds * 1000;
    do {
      const name = `handoff:${randomUUID()}`;
      await holder.call('take', name);
      await waiter.call('wait', name);
      const [left, entered] = await Promise.all([holder.call('release', holdTime()), waiter.call('entered')]);
      if (entered < left) throw new Error('the waiter entered before the holder left');
      delays.push(entered - left);
    } while (now() < deadline);
    await checkNoUpdateLost(server, 2 * delays.length);
    return { handoff: median(delays) };
  },
};

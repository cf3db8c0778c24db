import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { OTHER_STORES, OURS } from '../contenders/index.mjs';
import { now } from '../harness/probes.mjs';
import { hold } from './shared.mjs';

const WAITING_TIME = 500;
// Their figure is their lease, which is long and does not vary.
const BY_LEASE = [OURS, 'redis-semaphore'];

const contenders = [...BY_LEASE, 'ours-crash-timeout', ...OTHER_STORES];

export const crash = {
  name: 'crash',
  title: 'Latency, kill -9 of a holder to the next entry',
  contenders,
  metrics: ['recovery'],
  latency: true,
  rounds: (contender) => (BY_LEASE.includes(contender) ? 1 : 2),
  processes: () => 2,
  restart: contenders,
  warmUps: () => 0,

  createJobs(contender) {
    let entered;
    return {
      async take(name) {
        await hold(contender, name);
      },
      async wait(name) {
        // Connects and loads code, which are no part of a recovery.
        await contender.withLock(`${name}:spare`, async () => {});
        entered = new Promise((resolve, reject) => {
          contender.withLock(name, async () => resolve(now())).catch(reject);
        });
      },
      entered: () => entered,
    };
  },

  async sample({ workers: [holder, waiter] }) {
    const name = `crash:${randomUUID()}`;
    await holder.call('take', name);
    await waiter.call('wait', name);
    await sleep(WAITING_TIME);
    const killed = now();
    holder.kill();
    const entered = await waiter.call('entered');
    if (entered < killed) throw new Error('the waiter entered while the holder lived');
    return { recovery: entered - killed };
  },
};

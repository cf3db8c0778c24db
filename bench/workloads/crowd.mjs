import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { OURS } from '../contenders/index.mjs';
import { now } from '../harness/probes.mjs';
import { hold, times } from './shared.mjs';

const WAIT_TIME = 5000;
/** How long after `WAIT_TIME` the sample stops waiting for the callers to end. */
const PATIENCE = 30_000;
const STEP = 1000;

/** Calls `start` with every name, a step at a time. After each step it awaits `pace` of that step's results. */
async function inSteps(count, start, pace) {
  for (let first = 0; first < count; first += STEP) {
    await pace(times(Math.min(STEP, count - first), (index) => start(`order:${first + index}`)));
  }
}

export const crowd = {
  name: 'crowd',
  title: '100,000 callers waiting for different names, 5 s waitTime',
  size: 100_000,
  contenders: [OURS],
  metrics: ['overrun', 'stillWaiting', 'failed', 'longestStall', 'redisCpu', 'longestScript'],
  rounds: () => 1,
  processes: () => 2,
  restart: [OURS],
  warmUps: () => 0,

  createJobs: (contender) => ({
    take: (count) =>
      inSteps(
        count,
        (name) => hold(contender, name),
        (step) => Promise.all(step),
      ),

    async wait(count) {
      const dueAt = new Map();
      let overrun = 0;
      let failed = 0;
      let entered = 0;

      async function call(name) {
        dueAt.set(name, now() + WAIT_TIME);
        try {
          if (await contender.tryLock(name, WAIT_TIME)) entered++;
        } catch {
          failed++;
        }
        overrun = Math.max(overrun, now() - dueAt.get(name));
        dueAt.delete(name);
      }

      const stalls = monitorEventLoopDelay();
      stalls.enable();
      await inSteps(count, call, () => nextTurn());
      const deadline = now() + WAIT_TIME + PATIENCE;
      while (dueAt.size > 0 && now() < deadline) await sleep(50);
      // The monitor sees a stall only after it.
      await sleep(50);
      stalls.disable();

      if (entered > 0) throw new Error(`${entered} callers entered a lock that was held`);
      for (const due of dueAt.values()) overrun = Math.max(overrun, now() - due);
      return { overrun, stillWaiting: dueAt.size, failed, longestStall: stalls.max / 1e6 };
    },
  }),

  async sample({ workers: [holder, waiter], server, size }) {
    await holder.call('take', size);
    const { result, cpu } = await server.during(() => waiter.call('wait', size));
    return { ...result, redisCpu: cpu / size };
  },
};

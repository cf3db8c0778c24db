import { now } from '../harness/probes.mjs';

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Each of `tasks` tasks repeats `operation(task)` until the time is up. */
export async function repeat(tasks, seconds, operation) {
  const start = now();
  let running = true;
  let operations = 0;
  setTimeout(() => (running = false), seconds * 1000);
  await Promise.all(
    times(tasks, async (task) => {
      while (running) {
        await operation(task);
        // A contender that answers without I/O would never let the timer fire.
        if (++operations % 1024 === 0 && now() - start > seconds * 1000) running = false;
      }
    }),
  );
  return { operations, elapsed: now() - start };
}

/** The sample of a workload whose `run` job gives the result of `repeat`. */
export async function sampleThroughput({ workers: [worker], server, seconds }) {
  const { result, cpu, reads } = await server.during(() => worker.call('run', seconds));
  return {
    rate: (result.operations * 1000) / result.elapsed,
    redisCpu: cpu / result.operations,
    roundTrips: Math.round((reads / result.operations) * 100) / 100,
  };
}

/** The guarded section. Two of them that overlap lose an update. */
export async function increment(redis) {
  await redis.set('counter', Number(await redis.get('counter')) + 1);
}

export async function checkNoUpdateLost(server, increments) {
  const counter = Number(await server.redis.get('counter'));
  if (counter !== increments) {
    throw new Error(`lost update: ${increments} sections ran, but the counter reads ${counter}`);
  }
}

/** A promise and the function that resolves it. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { opened, open };
}

/** Takes a lock and keeps it. Gives the function that releases it. */
export async function hold(contender, name, beforeRelease) {
  const entry = gate();
  const exit = gate();
  const released = contender.withLock(name, () => {
    entry.open();
    return beforeRelease ? exit.opened.then(beforeRelease) : exit.opened;
  });
  await Promise.race([entry.opened, released]);
  return () => {
    exit.open();
    return released;
  };
}

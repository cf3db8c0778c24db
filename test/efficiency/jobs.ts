import type { JobContext } from '../support/spawn.js';

/** In waves, because taking all in one tick could block a busy machine's event loop for a whole lease. */
const WAVE = 500;

/** Holds `count` locks until told to release, and resolves to how many were released without a loss. */
export async function holdMany({ client, emit, signalled }: JobContext, count: number) {
  const holds = [];
  while (holds.length < count) {
    const names = Array.from({ length: WAVE }, (_, offset) => `order:${holds.length + offset}`);
    holds.push(...(await Promise.all(names.map((name) => client.getLock(name).lock()))));
  }
  emit('holding');
  await signalled('release');
  const releases = await Promise.allSettled(holds.map((hold) => hold.release()));
  return releases.filter(({ status }) => status === 'fulfilled').length;
}

/** Waits for each of the locks that `holdMany` takes, and resolves to how many it got. */
export async function waitForMany({ client }: JobContext, count: number) {
  const calls = Array.from({ length: count }, (_, index) =>
    client.getLock(`order:${index}`).withLock(() => 1),
  );
  return (await Promise.all(calls)).length;
}

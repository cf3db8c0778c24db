import { Session } from 'node:inspector/promises';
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

/** What one unit of work costs that writes `count` keys, `atOnce` at a time. Needs --expose-gc. */
export async function writeInUnit({ client, library }: JobContext, count: number, atOnce: number) {
  const cache = client.getCache('prices', { ttl: '1m' });
  const heap = () => (gc!(), process.memoryUsage().heapUsed);
  const profiler = new Session();
  profiler.connect();
  await profiler.post('Profiler.enable');
  await profiler.post('Profiler.startPreciseCoverage', { callCount: true });
  const before = heap();
  const bytes = await library.unitOfWork(async ({ confirm }) => {
    for (let first = 0; first < count; first += atOnce) {
      await Promise.all(
        Array.from({ length: atOnce }, (_, offset) => cache.putAfter(first + offset, () => 1)),
      );
    }
    await confirm();
    return heap() - before;
  });
  const { result } = await profiler.post('Profiler.takePreciseCoverage');
  profiler.disconnect();
  const functions = result.filter(({ url }) => url.includes('/dist/esm/')).flatMap((file) => file.functions);
  return { bytes, functionCalls: functions.reduce((sum, { ranges }) => sum + ranges[0]!.count, 0) };
}

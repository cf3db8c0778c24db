import { setImmediate as nextTurn } from 'node:timers/promises';
import type { JobContext } from '../support/spawn.js';
import { callEverything, holdKinds, SHORT_WAIT } from './primitives.js';

export function tryEverything({ client }: JobContext, prefix: string) {
  return callEverything(client, prefix, SHORT_WAIT);
}

/** Leaves a hold, a waiter and a candidate running, so that an outage finds background work to break. */
export async function startBackgroundWork({ client, emit }: JobContext, name: string) {
  const hold = await client.getLock(name).lock();
  hold.signal.addEventListener('abort', () => emit('lost'));
  await client.getLock(`${name}:unwatched`).lock();
  client
    .getSemaphore(`${name}:empty`)
    .acquire()
    .catch((error) => emit('waiter failed', error.code));
  await client.getLeaderElection(`${name}:leader`).start(() => emit('elected'));
}

function blockEventLoop(milliseconds: number) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
}

/** Takes a hold of every kind and leads an election, and reads their state in the tick that the block ends. */
export async function holdAndBlock({ client }: JobContext, name: string, milliseconds: number) {
  const election = client.getLeaderElection(`${name}:leader`);
  await election.start(() => {});
  const holds = await Promise.all(holdKinds.map(({ kind, open }) => open(client, `${name}:${kind}`).lock()));
  const state = () => [election.isLeader, ...holds.map((hold) => hold.held)];
  const before = state();
  blockEventLoop(milliseconds);
  const after = state();
  const aborted = holds.map((hold) => hold.signal.aborted);
  const releases = await Promise.all(holds.map((hold) => hold.release().catch((error) => error.code)));
  return { before, after, aborted, releases };
}

/** Stands for a database row that refuses a token below the greatest that it has seen. */
export const FENCED_WRITE = `
if tonumber(redis.call('HGET', KEYS[1], 'token') or 0) > tonumber(ARGV[1]) then return 0 end
redis.call('HSET', KEYS[1], 'token', ARGV[1], 'value', ARGV[2])
return 1`;

export function writeFenced({ client, emit, signalled }: JobContext, name: string, row: string) {
  return client.getFencedLock(name).withLock(async ({ fencingToken }) => {
    emit('holding');
    await signalled('write');
    emit('written', await client.redis.eval(FENCED_WRITE, 1, row, fencingToken, 'stale'));
  });
}

export function readThroughCache({ client, emit, signalled }: JobContext, name: string) {
  return client.getCache(name, { ttl: '1m' }).getOrLoad('key', async () => {
    emit('loading');
    await signalled('loaded');
    return 'old';
  });
}

async function heapUsed() {
  await nextTurn();
  globalThis.gc!();
  return process.memoryUsage().heapUsed;
}

const crowds = {
  lock: async ({ client }: JobContext, name: string) => {
    const hold = await client.getLock(name).lock();
    return {
      wait: (signal) => client.getLock(name).withLock(() => {}, { signal }),
      admit: () => hold.release(),
    };
  },
  permit: async ({ client }: JobContext, name: string) => {
    const semaphore = client.getPermitExpirableSemaphore(name, { permits: 500 });
    const hold = await semaphore.acquire({ permits: 500 });
    return { wait: (signal) => semaphore.withPermit(() => {}, { signal }), admit: () => hold.release() };
  },
  semaphore: async ({ client }: JobContext, name: string, count: number) => {
    const semaphore = client.getSemaphore(name);
    return { wait: (signal) => semaphore.acquire({ signal }), admit: () => semaphore.release(count) };
  },
  latch: async ({ client }: JobContext, name: string) => {
    const latch = client.getCountDownLatch(name);
    await latch.trySetCount(1);
    return { wait: (signal) => latch.await({ signal }), admit: () => latch.countDown() };
  },
};

/** Lets `count` callers wait and then ends their wait. Gives the heap's growth in bytes at both points. */
export async function measureCrowd(
  context: JobContext,
  kind: keyof typeof crowds,
  count: number,
  ending: string,
) {
  const { wait, admit } = await crowds[kind](context, `${kind}:${count}`, count);
  const abort = new AbortController();
  const outcomes = { served: 0, failed: 0 };
  const before = await heapUsed();
  let callers = Array.from({ length: count }, () =>
    wait(abort.signal).then(
      () => outcomes.served++,
      () => outcomes.failed++,
    ),
  );
  await context.client.ping();
  const whileWaiting = (await heapUsed()) - before;
  if (ending === 'aborted') abort.abort();
  else await admit();
  await Promise.all(callers);
  callers = [];
  await context.client.ping();
  return { ...outcomes, whileWaiting, afterwards: (await heapUsed()) - before };
}

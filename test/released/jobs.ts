// Remote control of one version. These jobs may use only what the released version has.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Hold, HoldOptions, LeaderElection, RedissonClient } from 'nestjs-redisson';
import type { JobContext } from '../support/spawn.js';

export * from './decorators.jobs.js';
export * from './values.jobs.js';

const locks = {
  lock: (client, name) => client.getLock(name),
  fair: (client, name) => client.getFairLock(name),
  fenced: (client, name) => client.getFencedLock(name),
  multi: (client, name) => client.getMultiLock(`${name}:other`, name),
  write: (client, name) => client.getReadWriteLock(name).writeLock(),
  read: (client, name) => client.getReadWriteLock(name).readLock(),
} satisfies Record<string, (client: RedissonClient, name: string) => unknown>;

export type Kind = keyof typeof locks | 'permit';

const holds: Hold[] = [];
const elections = new Map<string, LeaderElection>();
const stopped = new Set<string>();

function tryTake(client: RedissonClient, kind: Kind, name: string, options: HoldOptions) {
  return kind === 'permit'
    ? client.getPermitExpirableSemaphore(name, { permits: 3 }).tryAcquire({ permits: 2, ...options })
    : locks[kind](client, name).tryLock(options);
}

/** Tells the parent of each deadlock that this version finds. */
export function reportDeadlocks({ emit }: JobContext) {
  subscribe('nestjs-redisson:deadlock', (value) => emit('deadlock', value));
}

/** Puts off every timer of more than half a second, the waiters' poll among them. */
export function stopPolling() {
  const real = globalThis.setTimeout;
  const slowed = (run: (...args: unknown[]) => void, delay = 0, ...args: unknown[]) =>
    real(run, delay > 500 ? 3_600_000 : delay, ...args);
  globalThis.setTimeout = slowed as typeof setTimeout;
}

export const ping = ({ client }: JobContext) => client.redis.ping();

/** Where this version's code lies, as a stack trace names it. */
export function origin({ client }: JobContext) {
  try {
    client.getLock('');
  } catch (error) {
    return (error as Error).stack;
  }
}

/** Calls `client[factory](...settings)[method](...args)`. */
export function call({ client }: JobContext, [factory, ...settings]: [string], method: string, ...args) {
  return client[factory](...settings)[method](...args);
}

export const inspect = ({ client }: JobContext, name: string) => client.inspect(name);
export const listLocks = ({ client }: JobContext) => client.listLocks();

/** Two of three permits, or a lock. Null if it is busy. */
export async function take({ client }: JobContext, kind: Kind, name: string, options: HoldOptions = {}) {
  const hold = await tryTake(client, kind, name, options);
  return hold && { id: holds.push(hold) - 1, token: hold.fencingToken };
}

export const release = (_: JobContext, id: number) => holds[id]!.release();

/** Holds `first`, and once told to, waits for `second` too. */
export function takeBoth({ client, emit, signalled }: JobContext, first: string, second: string) {
  return client.getLock(first).withLock(async () => {
    emit(`holding ${first}`);
    await signalled(first);
    await client.getLock(second).withLock(() => {}, { waitTime: '1m' });
  });
}

/** Adds `label` to a list while it holds the fair lock. */
export function signFairly({ client }: JobContext, name: string, list: string, label: number) {
  return client.getFairLock(name).withLock(() => client.redis.rpush(list, label), { waitTime: '1m' });
}

/**
 * Keeps four callers contending until `stop`, so that this process always has a waiter of its own to prefer.
 * Emits `turn <name>` for each hold. Resolves to how often a holder found a rival inside.
 */
export async function contend({ client, emit }: JobContext, kind: Kind, name: string) {
  const inside = `inside:${name}`;
  const WRITER = 1000;
  const weight = kind === 'read' ? 1 : WRITER;
  let overlaps = 0;
  const caller = async () => {
    while (!stopped.has(name)) {
      const hold = (await tryTake(client, kind, name, { waitTime: '1m' }))!;
      const others = (await client.redis.incrby(inside, weight)) - weight;
      if (others >= (kind === 'read' ? WRITER : 1)) overlaps++;
      await sleep(1);
      await client.redis.decrby(inside, weight);
      await hold.release();
      emit(`turn ${name}`);
    }
  };
  await Promise.all([caller(), caller(), caller(), caller()]);
  return overlaps;
}

export const stop = (_: JobContext, name: string) => void stopped.add(name);

/** Resolves to whether it leads after its first attempt. */
export async function campaign({ client, emit }: JobContext, name: string) {
  const election = client.getLeaderElection(name);
  elections.set(name, election);
  await election.start(() => emit(`elected ${name}`));
  return election.isLeader;
}

export const resign = (_: JobContext, name: string) => elections.get(name)!.stop();

const CACHE = { ttl: '1h', notFoundTtl: '1h', waitTime: '1m' };
type Step = 'getOrLoad' | 'putAfter' | 'evictAfter';

/** The value travels in an object, since JSON has no bare `undefined`. With a gate, the callback stops at it. */
export async function cache(
  { client, emit, signalled }: JobContext,
  step: Step,
  name: string,
  key: string,
  { value, gate, tags }: { value?: unknown; gate?: string; tags?: string[] },
) {
  const work = async () => {
    if (gate) {
      emit(gate);
      await signalled(gate);
    }
    return value;
  };
  return { value: await client.getCache(name, CACHE)[step](key, work, { tags }) };
}

/** One read, and whether it came from memory. */
export async function readNear({ client }: JobContext, name: string, key: string, options) {
  let near = false;
  const listener = (event) => (near = event.near === true);
  subscribe('nestjs-redisson:cache-hit', listener);
  const value = await client.getCache(name, options).get(key);
  unsubscribe('nestjs-redisson:cache-hit', listener);
  return { value, near };
}

/**
 * Writes and reads one row through the cache. A writer notes its version once the write has returned, and no
 * read that starts later may be older. Resolves to the reads that were.
 */
export async function churn({ client }: JobContext, name: string, writes: number) {
  const { redis } = client;
  const entries = client.getCache<number>(name, CACHE);
  const [row, returned] = [`row:${name}`, `returned:${name}`];
  const stale: { read: number; least: number }[] = [];
  const write = async (index: number) => {
    const update = () => redis.incr(row);
    if (index % 3 === 0) return entries.putAfter('row', update);
    if (index % 3 === 1) return entries.evictAfter('row', update);
    const version = await update();
    await entries.evict('row');
    return version;
  };
  const load = async () => {
    const version = Number(await redis.get(row));
    await sleep(2);
    return version;
  };
  let writing = true;
  const reader = async () => {
    while (writing) {
      const least = Number((await redis.zrange(returned, '-1', '-1'))[0] ?? 0);
      const read = await entries.getOrLoad('row', load);
      if (read < least) stale.push({ read, least });
    }
  };
  const writer = async () => {
    for (let index = 0; index < writes; index++) {
      const version = await write(index);
      await redis.zadd(returned, version, version);
      await sleep(index % 5);
    }
    writing = false;
  };
  await Promise.all([writer(), reader(), reader()]);
  return stale;
}

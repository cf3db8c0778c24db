import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { unitOfWork } from 'nestjs-redisson';
import { Recorder } from '../chaos/history.js';
import { Random } from '../chaos/random.js';
import {
  cacheRead,
  cacheWrite,
  NAMES,
  nearRowsOf,
  PAGES,
  type Rows,
  rowsOf,
} from '../chaos/workloads/cache.js';
import type { JobContext } from '../support/spawn.js';
import { Address, User } from './entities.js';
import { keepNear, nearOptions } from './near-support.js';
import { HOUR } from './support.js';

export function loadUntilSignalled({ client, emit, signalled }: JobContext, value: string) {
  return client.getCache('products', HOUR).getOrLoad('a', async () => {
    emit('loading');
    await signalled('finish');
    return value;
  });
}

/** The row is the Redis key `row`. */
export function commitAndStall(context: JobContext, method: 'putAfter' | 'evictAfter', value: string) {
  const { client, emit, signalled } = context;
  return client.getCache('products', HOUR)[method]('a', async () => {
    await signalled('commit');
    await client.redis.set('row', value);
    emit('committed');
    await signalled('finish');
    return value;
  });
}

/** Like `commitAndStall`, for the ways to empty more than one entry. */
export function commitManyAndStall({ client, emit, signalled }: JobContext, way: string) {
  const cache = client.getCache('products', HOUR);
  const write = async () => {
    emit('hidden');
    await signalled('commit');
    await client.redis.set('row', 'new');
    emit('committed');
    await signalled('finish');
  };
  if (way === 'evictTagsAfter') return cache.evictTagsAfter('t', write);
  if (way === 'clearAfter') return cache.clearAfter(write);
  return unitOfWork(() => (way === 'clear in a unit' ? cache.clear() : cache.evictTags('t')).then(write));
}

/** The classes that a process which has stored nothing finds in an entry. */
export async function classesIn({ client }: JobContext, key: string) {
  const user = await client.getCache<User>('products', { ...HOUR, type: [User, Address] }).get(key);
  return user ? [user, user.joined, ...user.addresses].map(({ constructor }) => constructor.name) : 'a miss';
}

export { skipConfirmations } from '../chaos/workloads/unsafe-near.js';

export function keepCopy({ client }: JobContext, lease: string, value: string) {
  return keepNear(client.getCache('rows', nearOptions({ lease })), 'key', value);
}

export async function readCopy({ client }: JobContext, lease: string) {
  return (await client.getCache('rows', nearOptions({ lease })).get('key')) ?? 'a miss';
}

export function stampede({ client }: JobContext, readers: number) {
  const cache = client.getCache('products', HOUR);
  const load = async () => {
    const loads = await client.redis.incr('loads');
    await sleep(200);
    return loads;
  };
  return Promise.all(Array.from({ length: readers }, () => cache.getOrLoad('a', load)));
}

function cacheAside(redis: Redis): Rows {
  const get = async (key) => JSON.parse((await redis.hget('aside', key)) ?? 'null') ?? undefined;
  const evict = (key) => redis.hdel('aside', key).then(() => {});
  const putAfter = async (key, write) => {
    const value = await write();
    await redis.hset('aside', key, value);
    return value;
  };
  const clear = () => redis.del('aside').then(() => {});
  const evictTags = ([tag]) =>
    tag === 'pages' ? clear() : Promise.all(PAGES.map((page) => evict(`${tag} ${page}`))).then(() => {});
  const after = async (write, empty) => {
    const result = await write();
    await empty();
    return result;
  };
  return {
    clear,
    evictTags,
    get,
    evict,
    putAfter,
    getOrLoad: async (key, load) => (await get(key)) ?? putAfter(key, load),
    evictAfter: (key, write) => after(write, () => evict(key)),
    evictTagsAfter: (tags, write) => after(write, () => evictTags(tags as [string])),
    clearAfter: (write) => after(write, clear),
  };
}

interface Run {
  folder: string;
  seed: string;
  plain: boolean;
  evicts: boolean;
  near: boolean;
  writes: number;
  /** The writer's longest pause. */
  rest: number;
  /** Of the database, which must not evict. */
  url: string;
}

/** Four readers and a writer, each of which goes on until the writer has made `writes` writes. */
export async function readAndWrite(
  { client }: JobContext,
  { folder, seed, plain, evicts, near, writes, rest, url }: Run,
) {
  const database = new Redis(url);
  const rows = plain ? cacheAside(database) : near ? nearRowsOf(client) : rowsOf(client);
  const history = new Recorder(folder, seed);
  let written = 0;

  async function loop(name: string, longestPause: number, step: typeof cacheRead) {
    const random = new Random(`${seed} ${name}`);
    while (written < writes) {
      try {
        await step({ client, database, history, random }, rows);
        if (step === cacheWrite) written++;
      } catch (error) {
        // A server that evicts may take a writer's lock, or be out of memory for a moment.
        if (!evicts || !/LOCK_LOST|REDIS_UNAVAILABLE/.test((error as { code: string }).code)) throw error;
      }
      await sleep(random.between(0, longestPause));
    }
  }
  await Promise.all([
    loop('writer', rest, cacheWrite),
    ...[1, 2, 3, 4].map((n) => loop(`${n}`, 8, cacheRead)),
  ]);
  database.disconnect();
}

/** Reads until the signal `stop`. Each row has its own reader, so a copy is still read while another row loads. */
export async function watchRows({ client, signalled }: JobContext, { folder, seed, url }: Run) {
  const database = new Redis(url);
  const rows = nearRowsOf(client);
  const history = new Recorder(folder, seed);
  let isStopped = false;
  void signalled('stop').then(() => (isStopped = true));

  async function watch(name: string) {
    const context = { client, database, history, random: new Random(`${seed} ${name}`) };
    while (!isStopped) {
      await cacheRead(context, rows, 'row', name);
      await sleep(5);
    }
  }
  await Promise.all(NAMES.map(watch));
  database.disconnect();
}

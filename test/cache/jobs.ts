import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { Recorder } from '../chaos/history.js';
import { Random } from '../chaos/random.js';
import { cacheRead, cacheWrite, type Rows, rowsOf } from '../chaos/workloads/cache.js';
import type { JobContext } from '../support/spawn.js';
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
  return {
    get,
    evict,
    putAfter,
    getOrLoad: async (key, load) => (await get(key)) ?? putAfter(key, load),
    async evictAfter(key, write) {
      const result = await write();
      await evict(key);
      return result;
    },
    clear: () => redis.del('aside').then(() => {}),
  };
}

/** Four readers and a writer, each of which goes on until the writer has made `writes` writes. */
export async function readAndWrite(
  { client }: JobContext,
  { folder, seed, plain, writes }: { folder: string; seed: string; plain: boolean; writes: number },
) {
  const database = client.redis as Redis;
  const rows = plain ? cacheAside(database) : rowsOf(client);
  const history = new Recorder(folder, seed);
  let written = 0;

  async function loop(name: string, rest: number, step: typeof cacheRead) {
    const random = new Random(`${seed} ${name}`);
    while (written < writes) {
      await step({ client, database, history, random, unsafe: false }, rows);
      if (step === cacheWrite) written++;
      await sleep(random.between(0, rest));
    }
  }
  await Promise.all([loop('writer', 60, cacheWrite), ...[1, 2, 3, 4].map((n) => loop(`${n}`, 8, cacheRead))]);
}

import { setTimeout as sleep } from 'node:timers/promises';
import type { Cache, RedissonClient } from 'nestjs-redisson';
import { clock } from '../history.js';
import { type Context, WAIT } from './workload.js';

const KEYS = ['apple', 'pear', 'plum'];

export type Rows = Pick<Cache<number>, 'get' | 'getOrLoad' | 'putAfter' | 'evictAfter' | 'evict' | 'clear'>;

/** Entries outlive the run, so that expiry hides nothing. */
export function rowsOf(client: RedissonClient): Rows {
  return client.getCache<number>('rows', { ttl: '1h', waitTime: WAIT });
}

/** A row is its version. The pauses around the query are where the races lie. */
async function slowly({ random }: Context, query: () => Promise<unknown>): Promise<number> {
  await sleep(random.between(0, 3));
  const version = Number(await query());
  await sleep(random.between(0, random.chance(0.2) ? 40 : 3));
  return version;
}

export async function cacheRead(context: Context, rows = rowsOf(context.client)): Promise<boolean> {
  const { database, history, random } = context;
  const key = random.pick(KEYS);
  const from = clock();
  const version = await (random.chance(0.2)
    ? rows.get(key)
    : rows.getOrLoad(key, () => slowly(context, () => database.get(`row:${key}`))));
  if (version === undefined) return false;
  history.record('cacheRead', { key, version, from, until: clock() });
  return true;
}

export async function cacheWrite(context: Context, rows = rowsOf(context.client)): Promise<boolean> {
  const { database, history, random } = context;
  const key = random.pick(KEYS);
  const write = () => slowly(context, () => database.incr(`row:${key}`));
  const way = random.pick(['putAfter', 'putAfter', 'evictAfter', 'evictAfter', 'evict', 'clear'] as const);
  let version: number;
  if (way === 'putAfter') version = await rows.putAfter(key, write);
  else if (way === 'evictAfter') version = await rows.evictAfter(key, write);
  else version = await write();
  if (way === 'evict') await rows.evict(key);
  if (way === 'clear') await rows.clear();
  history.record('cacheWrite', { key, version, at: clock() });
  return true;
}

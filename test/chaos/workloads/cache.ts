import { setTimeout as sleep } from 'node:timers/promises';
import type { Cache, RedissonClient } from 'nestjs-redisson';
import { clock } from '../history.js';
import { type Context, type Step, WAIT } from './workload.js';

export const KEYS = ['apple', 'pear', 'plum'];
/** These rows have no entry of their own. Each is on every one of its `PAGES`, which carry it as a tag. */
const TAGS = ['fig', 'kiwi'];
export const NAMES = [...KEYS, ...TAGS];
export const PAGES = ['first', 'second'];

export type Rows = Omit<Cache<number>, 'name' | 'redisKey'>;
export type CacheContext = Pick<Context, 'client' | 'database' | 'history' | 'random'>;

/** Entries outlive the run, so that expiry hides nothing. */
export function rowsOf(client: RedissonClient): Rows {
  return client.getCache<number>('rows', { ttl: '1h', waitTime: WAIT });
}

/** A cache of its own, so that the other stays one that nobody keeps near. */
export function nearRowsOf(client: RedissonClient, keeps = true): Rows {
  const near = keeps ? { maxEntries: 100 } : undefined;
  return client.getCache<number>('near rows', { ttl: '1h', waitTime: WAIT, near });
}

/** A row is its version. The pauses around the query are where the races lie. */
async function slowly({ random }: CacheContext, query: () => Promise<unknown>): Promise<number> {
  await sleep(random.between(0, 3));
  const version = Number(await query());
  await sleep(random.between(0, random.chance(0.2) ? 40 : 3));
  return version;
}

/** @param table Keeps the rows of one server's cache apart from another's. */
export async function cacheRead(
  context: CacheContext,
  rows = rowsOf(context.client),
  table = 'row',
  name = context.random.pick(NAMES),
): Promise<boolean> {
  const { database, history, random } = context;
  const key = `${table}:${name}`;
  const [entry, tags] = TAGS.includes(name) ? [`${name} ${random.pick(PAGES)}`, [name, 'pages']] : [name, []];
  const from = clock();
  const version = await (random.chance(0.2)
    ? rows.get(entry)
    : rows.getOrLoad(entry, () => slowly(context, () => database.get(key)), { tags }));
  if (version === undefined) return false;
  history.record('cacheRead', { key, version, from, until: clock() });
  return true;
}

export async function cacheWrite(
  context: CacheContext,
  rows = rowsOf(context.client),
  table = 'row',
): Promise<boolean> {
  const { database, history, random } = context;
  const name = random.pick(NAMES);
  const key = `${table}:${name}`;
  const write = () => slowly(context, () => database.incr(key));
  const before = (evict: () => Promise<void>) => () => write().then((version) => evict().then(() => version));
  const tag = random.pick([name, name, 'pages']);
  const safely = TAGS.includes(name)
    ? [() => rows.evictTagsAfter([tag], write)]
    : [() => rows.putAfter(name, write), () => rows.evictAfter(name, write)];
  const way = random.pick([
    ...safely,
    ...safely,
    before(() => (TAGS.includes(name) ? rows.evictTags([tag]) : rows.evict(name))),
    random.pick([before(() => rows.clear()), () => rows.clearAfter(write)]),
  ]);
  history.record('cacheWrite', { key, version: await way(), at: clock() });
  return true;
}

/** One row only, so that its copy is still read while reads of the others are stuck in a fault. */
export function nearRead(name: string): Step {
  return (context) => cacheRead(context, nearRowsOf(context.client), 'near', name);
}

export function nearWrite(context: Context): Promise<boolean> {
  return cacheWrite(context, nearRowsOf(context.client, context.random.chance(0.5)), 'near');
}

export function evictingNearRead(context: Context): Promise<boolean> {
  return cacheRead(context, nearRowsOf(context.evicting), 'evictable near');
}

export function evictingNearWrite(context: Context): Promise<boolean> {
  return cacheWrite(context, nearRowsOf(context.evicting, context.random.chance(0.5)), 'evictable near');
}

export function evictingRead(context: Context): Promise<boolean> {
  return cacheRead(context, rowsOf(context.evicting), 'evictable');
}

export function evictingWrite(context: Context): Promise<boolean> {
  return cacheWrite(context, rowsOf(context.evicting), 'evictable');
}

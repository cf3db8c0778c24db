import { setTimeout as sleep } from 'node:timers/promises';
import { clock } from '../history.js';
import { cacheRead, cacheWrite, KEYS, type Rows } from './cache.js';
import { type Context, type Step, WAIT } from './workload.js';

/** Fails every loader that draws it. */
class Outage extends Error {}

/** Entries expire all the time, some are never stored, and now and then a reader has another version. */
function rowsOf({ client, random }: Context, table: string): Rows {
  return client.getCache<number>(table, {
    ttl: (version) => (version % 7 === 6 ? 0 : 300 + 100 * (version % 3)),
    version: random.chance(0.05) ? 2 : 1,
    staleIfError: '1h',
    refreshAhead: 150,
    waitTime: WAIT,
    near: table.includes('near') ? { maxEntries: 100 } : undefined,
  });
}

function failing<Args extends unknown[], R>({ random }: Context, load: (...args: Args) => R) {
  return async (...args: Args) => {
    const result = await load(...args);
    if (random.chance(0.5)) throw new Outage('The database is down');
    return result;
  };
}

async function readMany(context: Context, table: string): Promise<boolean> {
  const { database, history, random } = context;
  const names = [random.pick(KEYS), random.pick(KEYS), random.pick(KEYS)];
  const load = async (missing: string[]) => {
    const versions = await database.mget(missing.map((name) => `${table}:${name}`));
    await sleep(random.between(0, 20));
    return new Map(missing.map((name, index) => [name, Number(versions[index])]));
  };
  const from = clock();
  const versions = await rowsOf(context, table).getOrLoadMany(names, failing(context, load));
  for (const [index, name] of names.entries())
    history.record('cacheRead', { key: `${table}:${name}`, version: versions[index]!, from, until: clock() });
  return true;
}

function readOne(context: Context, table: string): Promise<boolean> {
  const rows = rowsOf(context, table);
  const unreliable: Pick<Rows, 'get' | 'getOrLoad'> = {
    get: (key) => rows.get(key),
    getOrLoad: (key, load, options) => rows.getOrLoad(key, failing(context, load), options),
  };
  return cacheRead(context, unreliable as Rows, table);
}

export function expiringRead(table: string): Step {
  return (context) =>
    (context.random.chance(0.3) ? readMany : readOne)(context, table).catch((error: unknown) => {
      if (error instanceof Outage) return false;
      throw error;
    });
}

export function expiringWrite(table: string): Step {
  return (context) => cacheWrite(context, rowsOf(context, table), table);
}

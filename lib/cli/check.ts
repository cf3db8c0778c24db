import { randomUUID } from 'node:crypto';
import type { Redis } from 'ioredis';
import { RedissonClient } from '../client.js';
import { messageOf } from '../core/errors.js';
import { reasonOf } from '../core/redis/failures.js';
import { command } from '../core/redis/operation.js';
import { SLOT_COUNT, tagForSlot } from '../core/slots.js';
import type { Runtime } from '../runtime.js';
import type { CommandLine } from './command-line.js';
import { missingRules } from './rights.js';

export interface Finding {
  check: 'version' | 'writable' | 'eviction' | 'replicas' | 'slots' | 'rights';
  /** With `fail`, some calls will not work. With `warn`, they do, at some risk. */
  status: 'ok' | 'warn' | 'fail';
  detail: string;
  fix?: string;
}

type Result = Omit<Finding, 'check'>;

/** What one master says of itself. A field is missing where it would not say. */
interface Facts {
  info: Partial<Record<string, string>>;
  waitRefusal: string | undefined;
  missingRules: string[];
}

const ALLOW_INFO = 'Allow INFO (+info), or look it up with your provider.';

/** Checks the server through the same client that an app uses. Identical findings of several masters are merged. */
export async function check(
  client: RedissonClient,
  { allowEviction, noReplicaSync }: CommandLine,
): Promise<Finding[]> {
  const runtime = RedissonClient.runtimeOf(client);
  const { topology } = runtime.transport.connections;
  const writable = await checkWritable(client);
  const slots = topology.sampleSlots().filter((slot) => topology.masterOf(slot) !== undefined);
  const masters = await Promise.all(slots.map((slot) => factsOf(runtime, slot)));
  const results: Record<Finding['check'], Result[]> = {
    version: masters.map(checkVersion),
    writable: [writable],
    eviction: masters.map((facts) => checkEviction(facts, allowEviction)),
    replicas: masters.map((facts) => checkReplicas(facts, topology.failsOver, noReplicaSync)),
    slots: [checkSlots(runtime)],
    rights: masters.map((facts) => checkRights(facts, topology.clustered)),
  };
  return Object.entries(results).flatMap(([name, all]) =>
    [...new Map(all.map((result) => [result.detail, result])).values()].map((result) => ({
      check: name as Finding['check'],
      ...result,
    })),
  );
}

async function factsOf({ transport, keys }: Runtime, slot: number): Promise<Facts> {
  const key = keys.internal(`check:{${tagForSlot(slot)}}`);
  const gather = command(async ({ redis }) => ({
    info: await readInfo(redis),
    waitRefusal: await redis.wait(0, 1).then(() => undefined, reasonOf),
    missingRules: await missingRules(redis, key, keys.prefix),
  }));
  const [facts] = await transport.run(gather, [], [], slot);
  return facts;
}

/** HELLO is open to every user, and gives the version too. */
async function readInfo(redis: Redis): Promise<Facts['info']> {
  const hello = (await redis.call('HELLO').catch(() => [])) as string[];
  const text = await redis.info().catch(() => '');
  const fields = [...text.matchAll(/^(\w+):(.*)/gm)].map(([, name, value]) => [name, value]);
  return { redis_version: hello[hello.indexOf('version') + 1], ...Object.fromEntries(fields) };
}

function checkVersion({ info }: Facts): Result {
  const version = info.valkey_version ?? info.redis_version;
  const fix = 'Use Redis 6.2 or later, or Valkey.';
  if (version === undefined) return { status: 'warn', detail: 'The server does not tell its version.', fix };
  const detail = `${info.valkey_version ? 'Valkey' : 'Redis'} ${version}.`;
  const isOld = version.localeCompare('6.2', 'en', { numeric: true }) < 0;
  return isOld ? { status: 'fail', detail, fix } : { status: 'ok', detail };
}

async function checkWritable(client: RedissonClient): Promise<Result> {
  try {
    await client.ping();
    const lock = client.getLock(`nestjs-redisson:check:${randomUUID()}`);
    await (await lock.tryLock({ leaseTime: '10s' }))?.release();
    return { status: 'ok', detail: 'A lock was taken and released.' };
  } catch (error) {
    // Each such message ends in a sentence of advice.
    const message = messageOf(error);
    const [, detail = message, fix] = /^(.*\.) ([A-Z].*)$/s.exec(message) ?? [];
    return { status: 'fail', detail, fix };
  }
}

function checkEviction({ info: { maxmemory, maxmemory_policy: policy } }: Facts, isAllowed: boolean): Result {
  if (policy === undefined)
    return {
      status: 'warn',
      detail: 'The eviction policy is hidden, so the app cannot check it.',
      fix: ALLOW_INFO,
    };
  if (policy === 'noeviction') return { status: 'ok', detail: 'maxmemory-policy is noeviction.' };
  if (maxmemory === '0') return { status: 'ok', detail: 'There is no maxmemory, so nothing is evicted.' };
  if (isAllowed) {
    const detail = `maxmemory-policy is ${policy}, so any lock that is kept here can be evicted.`;
    return { status: 'warn', detail, fix: 'Set it to noeviction, or keep only caches and rate limits here.' };
  }
  return {
    status: 'fail',
    detail: `maxmemory-policy is ${policy}, so an app with locks does not start.`,
    fix: 'Set it to noeviction. Pass --allow-eviction if the app sets allowEviction, or keeps only caches and rate limits here.',
  };
}

function checkReplicas(
  { info: { connected_slaves: count }, waitRefusal }: Facts,
  failsOver: boolean,
  isOff: boolean,
): Result {
  if (count === '0') return { status: 'ok', detail: 'No replicas: locks last as long as this server does.' };
  if (isOff)
    return {
      status: 'warn',
      detail: 'Grants wait for no replica, so a failover can give a lock two holders.',
    };
  if (count === undefined && !failsOver) {
    if (waitRefusal === undefined)
      return { status: 'ok', detail: 'Grants wait for a replica once one answers WAIT.' };
    return {
      status: 'warn',
      detail: 'INFO and WAIT are both refused, so replicas cannot be seen.',
      fix: ALLOW_INFO,
    };
  }
  const replicas = count === undefined ? 'Replicas cannot be counted' : `Replicas: ${count}`;
  if (waitRefusal !== undefined) {
    const detail = `${replicas}, and WAIT is refused, so the app does not start.`;
    const fix =
      'Allow WAIT (+wait), or set replicaSync: false and pass --no-replica-sync to accept two holders after a failover.';
    return { status: 'fail', detail, fix };
  }
  if (count !== undefined) return { status: 'ok', detail: `${replicas}, and grants wait for one.` };
  const detail = `${replicas}, so replicaSync expects one, and grants fail while there is none.`;
  return { status: 'warn', detail, fix: ALLOW_INFO };
}

function checkSlots({ transport }: Runtime): Result {
  const { topology } = transport.connections;
  if (!topology.clustered) {
    const detail = topology.sharded
      ? 'One endpoint with shards behind it: commands keep to one slot.'
      : 'One server.';
    return { status: 'ok', detail };
  }
  const masters = Array.from({ length: SLOT_COUNT }, (_, slot) => topology.masterOf(slot));
  const unserved = masters.filter((master) => master === undefined).length;
  if (unserved > 0) {
    const detail = `No master serves ${unserved} of the ${SLOT_COUNT} slots.`;
    return { status: 'fail', detail, fix: 'Assign them, as redis-cli --cluster fix does.' };
  }
  const { size } = new Set(masters);
  const option = size > 1 ? ' The app needs the cluster option.' : '';
  return { status: 'ok', detail: `Every slot is served. Masters: ${size}.${option}` };
}

const FOR_CLUSTERS = ['+asking', '+cluster|slots', '+spublish', '+ssubscribe', '+sunsubscribe'];
/** Locks work without these, though with less safety, speed or insight. */
const OPTIONAL_RULE =
  /^(&|\+(info|wait|ping|select|scan|lindex|b?lpop|lpush|pubsub|s?publish|s?(un)?subscribe)$)/;

function checkRights(facts: Facts, clustered: boolean): Result {
  const rules = facts.missingRules.filter((rule) => clustered || !FOR_CLUSTERS.includes(rule));
  if (rules.length === 0) return { status: 'ok', detail: 'The user has every right that the library uses.' };
  return {
    status: rules.every((rule) => OPTIONAL_RULE.test(rule)) ? 'warn' : 'fail',
    detail: `The user lacks ${rules.join(' ')}.`,
    fix: `Add these with ACL SETUSER${rules.includes('~*') ? ", or give the app's keyPrefix with --prefix" : ''}.`,
  };
}

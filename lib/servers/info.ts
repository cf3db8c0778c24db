import type { Redis } from 'ioredis';
import { SendFailure } from '../core/redis/failures.js';

/** What a server says of itself in INFO. A proxy may leave out any field. */
export interface ServerInfo {
  /** Differs between any two server processes. */
  readonly runId: string | undefined;
  readonly isReplica: boolean;
  /** Includes those that are still being sent a snapshot. */
  readonly replicas: number | undefined;
  /** Set only if the server can evict keys: it has a memory limit, and a policy other than `noeviction`. */
  readonly evictionPolicy: string | undefined;
}

function parseInfo(text: string): ServerInfo {
  const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S+)`, 'm').exec(text)?.[1];
  const replicas = field('connected_slaves');
  const policy = field('maxmemory_policy');
  return {
    runId: field('run_id'),
    isReplica: field('role') === 'slave',
    replicas: replicas === undefined ? undefined : Number(replicas),
    // Some managed services show their policy but not their limit.
    evictionPolicy: policy === 'noeviction' || field('maxmemory') === '0' ? undefined : policy,
  };
}

/** For a user who may not run INFO, only the role is known, from HELLO, which needs no right. */
export async function describeServer(redis: Redis): Promise<ServerInfo> {
  const text = await readInfo(redis);
  if (text !== undefined) return parseInfo(text);
  const hello = ((await redis.call('HELLO').catch(undefinedIfRefused)) ?? []) as unknown[];
  return { ...parseInfo(''), isReplica: hello[hello.indexOf('role') + 1] === 'replica' };
}

/** Resolves to undefined if the server does not tell this user. */
export async function countReplicas(redis: Redis): Promise<number | undefined> {
  return parseInfo((await readInfo(redis, 'replication')) ?? '').replicas;
}

/** Resolves to undefined if the server refuses INFO to this user. */
export function readInfo(redis: Redis, ...section: [] | [string]): Promise<string | undefined> {
  return redis.info(...section).catch(undefinedIfRefused);
}

function undefinedIfRefused(error: unknown): undefined {
  if (SendFailure.of(error).kind !== 'refused') throw error;
  return undefined;
}

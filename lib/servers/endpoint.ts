import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { checkFunction, checkOptions, invalid, toCount } from '../core/arguments.js';
import { InvalidArgumentError } from '../core/errors.js';
import { SendFailure } from '../core/redis/failures.js';
import type { RedissonOptions } from '../options.js';
import { Credentials, isCluster } from './credentials.js';
import { checkClusterOptions, checkRedisOptions, isRedisOption } from './ioredis-options.js';

/** The ioredis client that the app uses for its own commands. Our connections copy its options. */
export interface Endpoint {
  readonly redis: Redis | Cluster;
  readonly borrowed: boolean;
  /** The ioredis client's own prefix, then ours. */
  readonly prefix: string;
  readonly credentials: Credentials;
}

/** How long a silent server can keep the process alive after `close()`. */
const DISCONNECT_TIMEOUT = 500;

/** Checks the connection options. Nothing connects yet. */
export function toEndpoint(options: RedissonOptions): Endpoint {
  const { client, cluster, url, redis, credentials, keyPrefix = '' } = options;
  if ([client, cluster, url ?? redis].filter((source) => source !== undefined).length > 1) {
    throw new InvalidArgumentError(
      'Say where Redis is in one way: with url or redis (or both), with cluster, or with client.',
    );
  }
  if (typeof keyPrefix !== 'string') throw invalid('keyPrefix', 'a string', keyPrefix);
  if (client !== undefined && typeof client?.duplicate !== 'function') {
    throw new InvalidArgumentError('client must be an ioredis Redis or Cluster instance.');
  }
  if (credentials !== undefined) checkFunction(credentials, 'credentials');
  const ioredis = client ?? (cluster === undefined ? createRedis(url, redis) : createCluster(cluster));
  if (!isCluster(ioredis) && ioredis.options.sentinels && ioredis.options.role !== 'master') {
    throw invalid("The ioredis option 'role'", "'master', as locks are written", ioredis.options.role);
  }
  return {
    redis: ioredis,
    borrowed: client !== undefined,
    prefix: (ioredis.options.keyPrefix ?? '') + keyPrefix,
    credentials: new Credentials(credentials, client === undefined ? ioredis : undefined),
  };
}

function createRedis(url: string | undefined, options: RedissonOptions['redis'] = {}): Redis {
  checkRedisOptions(options, 'redis');
  if (options.port !== undefined) toCount(options.port, 'redis.port', 1, 65_535);
  if (options.db !== undefined) toCount(options.db, 'redis.db');
  if (options.sentinels && (options.sentinels.length === 0 || !options.name)) {
    throw new InvalidArgumentError(
      "With Sentinel, give at least one of redis.sentinels and the master's redis.name.",
    );
  }
  const lazy = {
    disconnectTimeout: DISCONNECT_TIMEOUT,
    reconnectOnError: isDemotion,
    ...(options as RedisOptions),
    lazyConnect: true,
  };
  if (url === undefined) return new Redis(lazy);
  return new Redis(checkUrl(tidy(url)), lazy);
}

/** After a failover behind one address, ioredis would otherwise stay with the old master. */
function isDemotion(error: Error): boolean {
  return SendFailure.of(error).kind === 'demoted';
}

/** A URL from the environment may come with spaces, a carriage return or capitals in its scheme. */
function tidy<Address>(address: Address): Address {
  if (typeof address !== 'string') return address;
  return address.trim().replace(/^rediss?:/i, (scheme) => scheme.toLowerCase()) as Address;
}

/** The URL may hold a password, so no part of it is repeated. */
function checkUrl(url: string): string {
  const refuse = (fault: string): never => {
    throw new InvalidArgumentError(
      `url ${fault}. Write redis://[user:password@]host[:port][/db], or rediss:// for TLS, and percent-encode the password.`,
    );
  };
  if (typeof url !== 'string' || !/^rediss?:\/\//.test(url))
    refuse('does not start with redis:// or rediss://');
  const parsed = URL.parse(url) ?? refuse('is not a valid URL');
  if (parsed.hostname === '') refuse('names no host');
  if (!/^\/?\d*$/.test(parsed.pathname) || parsed.hash)
    refuse('has something other than a database number after the host');
  if (![...parsed.searchParams.keys()].every(isRedisOption))
    refuse('has a query parameter that is not an ioredis option');
  try {
    decodeURIComponent(parsed.username + parsed.password);
  } catch {
    refuse("has a bare '%' in its user or password");
  }
  return url;
}

function createCluster(cluster: NonNullable<RedissonOptions['cluster']>): Cluster {
  checkOptions(cluster, ['nodes', 'options'], 'cluster');
  if (!Array.isArray(cluster.nodes) || cluster.nodes.length === 0) {
    throw new InvalidArgumentError('cluster.nodes must list at least one node.');
  }
  checkClusterOptions(cluster.options ?? {});
  const redisOptions = { disconnectTimeout: DISCONNECT_TIMEOUT, ...cluster.options?.redisOptions };
  return new Cluster(cluster.nodes.map(tidy), { ...cluster.options, redisOptions, lazyConnect: true });
}

/** An IPv6 host has colons of its own. */
export function splitAddress(address: string): { host: string; port: number } {
  const colon = address.lastIndexOf(':');
  return { host: address.slice(0, colon), port: Number(address.slice(colon + 1)) };
}

/** Applies the ioredis option `natMap`. */
export function mapAddress(natMap: Redis['options']['natMap'], announced: string): string {
  const mapped = typeof natMap === 'function' ? natMap(announced) : natMap?.[announced];
  return mapped ? `${mapped.host}:${mapped.port}` : announced;
}

import type { Cluster, ClusterNode, ClusterOptions, Redis, RedisOptions } from 'ioredis';
import {
  checkFunction,
  checkName,
  checkObject,
  checkOptions,
  type Duration,
  toChoice,
  toCount,
  toFlag,
  toLifetime,
  toTimeLimit,
} from './core/arguments.js';
import { InvalidArgumentError } from './core/errors.js';
import type { RedissonLogger } from './core/log.js';

export interface ReplicaSyncOptions {
  /** How many replicas must confirm a grant. Default: one, if the master has any. */
  replicas?: number | string;
  /** How long they may take over one attempt. Default: until `commandTimeout`. */
  timeout?: Duration;
}

export interface RedisCredentials {
  /** Default: the user in the connection options. */
  username?: string;
  password: string;
}

export interface RedissonOptions {
  /** Sets a further client apart, in Nest and in telemetry. The unnamed one is the default. */
  name?: string;
  /** A `redis://` or `rediss://` URL. Default: the local server. */
  url?: string;
  /** ioredis options: password, db, TLS, sentinels. Where the URL says otherwise, the URL wins. */
  redis?: Omit<RedisOptions, 'port' | 'db'> & { port?: number | string; db?: number | string };
  cluster?: { nodes: ClusterNode[]; options?: ClusterOptions };
  /** An ioredis client to borrow the address and credentials from. Never closed or reconfigured. */
  client?: Redis | Cluster;
  /** Asked before each new connection, for a password or token that changes. */
  credentials?: () => RedisCredentials | Promise<RedisCredentials>;
  /** Starts every key and channel of this library. To prefix `client.redis` too, use `redis.keyPrefix`. */
  keyPrefix?: string;
  /** The lease of a hold without `leaseTime`, renewed every third of it. Default: 30 s. */
  lockWatchdogTimeout?: Duration;
  /** Frees a dead process's holds after about this long. A process cut off for as long loses its own. Default: off. */
  crashTimeout?: Duration;
  /** For calls that wait. Default: 60 s in decorators and caches, no limit in direct calls. */
  waitTime?: Duration;
  /** The longest time without an answer from Redis before a call fails. Default: 5 s. */
  commandTimeout?: Duration;
  /** Count a grant only once replicas have it. Default: on wherever the server has a replica. */
  replicaSync?: ReplicaSyncOptions | boolean;
  /** Keep locks and `@Once` records on a server that may evict them when it is full. Default: false. */
  allowEviction?: boolean | string;
  /** Default: `'reject'`, which fails one member of the cycle. `'report'` only logs and publishes it. */
  onDeadlock?: 'report' | 'reject';
  /** Under `RedissonModule`: follow the transactions of the database clients among the providers. Default: true. */
  followTransactions?: boolean | string;
  /** Turn this library's errors into answers for callers, over HTTP and every other transport. Default: true. */
  mapHttpErrors?: boolean | string;
  /** Under `RedissonModule`: end a request's waits when its HTTP caller has gone. Default: false. */
  abortOnDisconnect?: boolean | string;
  /** How long `close()` lets holders finish. Default: 10 s. */
  shutdownTimeout?: Duration;
  /** How many callers may wait in this client before more are refused. Default: 100,000. */
  maxWaiters?: number | string;
  /** Default: Nest's logger under `RedissonModule`, else the console. */
  logger?: RedissonLogger;
}

export interface ReplicaSyncSettings {
  readonly replicas: number | undefined;
  readonly timeout: number | undefined;
}

/** The checked options that do not concern the address of Redis. */
export interface Settings {
  readonly name: string | undefined;
  readonly lockWatchdogTimeout: number;
  readonly crashTimeout: number | undefined;
  readonly waitTime: number | undefined;
  readonly commandTimeout: number;
  /** Undefined: on once the server is known or seen to have replicas. */
  readonly replicaSync: ReplicaSyncSettings | false | undefined;
  readonly allowEviction: boolean;
  readonly onDeadlock: 'report' | 'reject';
  readonly followTransactions: boolean;
  readonly mapHttpErrors: boolean;
  readonly abortOnDisconnect: boolean;
  readonly shutdownTimeout: number;
  readonly maxWaiters: number;
  readonly logger: RedissonLogger;
}

export const DEFAULT_REPLICA_SYNC: ReplicaSyncSettings = { replicas: undefined, timeout: undefined };
/** For calls made on behalf of a request, which should not hang for ever. */
export const DEFAULT_REQUEST_WAIT = 60_000;

const KNOWN: readonly (keyof RedissonOptions)[] = [
  'name',
  'url',
  'redis',
  'cluster',
  'client',
  'credentials',
  'keyPrefix',
  'lockWatchdogTimeout',
  'crashTimeout',
  'waitTime',
  'commandTimeout',
  'replicaSync',
  'allowEviction',
  'onDeadlock',
  'followTransactions',
  'mapHttpErrors',
  'abortOnDisconnect',
  'shutdownTimeout',
  'maxWaiters',
  'logger',
];

export function toSettings(options: RedissonOptions): Settings {
  checkOptions(options, KNOWN, 'The Redisson configuration');
  const { name, logger = console, waitTime, crashTimeout } = options;
  checkObject(logger, 'logger');
  for (const level of ['warn', 'error'] as const)
    checkFunction(Reflect.get(logger, level), `logger.${level}`);

  const commandTimeout = toLifetime(options.commandTimeout ?? '5s', 'commandTimeout');
  const lockWatchdogTimeout = toHoldTimeout(options.lockWatchdogTimeout ?? '30s', 'lockWatchdogTimeout');
  return {
    name: name === undefined ? undefined : checkName(name, 'name'),
    lockWatchdogTimeout,
    crashTimeout: crashTimeout === undefined ? undefined : toHoldTimeout(crashTimeout, 'crashTimeout'),
    waitTime: waitTime === undefined ? undefined : toTimeLimit(waitTime, 'waitTime'),
    commandTimeout,
    replicaSync: toReplicaSync(options.replicaSync),
    allowEviction: toFlag(options.allowEviction ?? false, 'allowEviction'),
    onDeadlock: toChoice(options.onDeadlock ?? 'reject', 'onDeadlock', ['report', 'reject']),
    followTransactions: toFlag(options.followTransactions ?? true, 'followTransactions'),
    mapHttpErrors: toFlag(options.mapHttpErrors ?? true, 'mapHttpErrors'),
    abortOnDisconnect: toFlag(options.abortOnDisconnect ?? false, 'abortOnDisconnect'),
    shutdownTimeout: toTimeLimit(options.shutdownTimeout ?? '10s', 'shutdownTimeout'),
    maxWaiters: toCount(options.maxWaiters ?? 100_000, 'maxWaiters', 1),
    logger,
  };
}

function toHoldTimeout(value: Duration, what: string): number {
  const millis = toLifetime(value, what);
  if (millis >= 100) return millis;
  throw new InvalidArgumentError(
    `${what} must be at least 100 ms, but is ${millis} ms. For seconds, write '30s'.`,
  );
}

function toReplicaSync(option: RedissonOptions['replicaSync']): Settings['replicaSync'] {
  if (option === undefined) return undefined;
  if (typeof option !== 'object') return toFlag(option, 'replicaSync') && DEFAULT_REPLICA_SYNC;
  checkOptions(option, ['replicas', 'timeout'], 'replicaSync');
  return {
    replicas: option.replicas === undefined ? undefined : toCount(option.replicas, 'replicaSync.replicas'),
    timeout: option.timeout === undefined ? undefined : toLifetime(option.timeout, 'replicaSync.timeout'),
  };
}

import type { ClusterOptions, RedisOptions } from 'ioredis';
import { checkObject } from '../core/arguments.js';
import { InvalidArgumentError } from '../core/errors.js';

/** As a record, the list fails to compile when ioredis gains or loses an option. */
type Names<Options> = Record<keyof Options, true>;

const REDIS = {
  autoPipeliningIgnoredCommands: true,
  autoResendUnfulfilledCommands: true,
  autoResubscribe: true,
  blockingTimeout: true,
  blockingTimeoutGrace: true,
  clientInfoTag: true,
  commandQueue: true,
  commandTimeout: true,
  connectionName: true,
  Connector: true,
  connectTimeout: true,
  db: true,
  disableClientInfo: true,
  disconnectTimeout: true,
  enableAutoPipelining: true,
  enableOfflineQueue: true,
  enableReadyCheck: true,
  enableTLSForSentinelMode: true,
  failoverDetector: true,
  family: true,
  himportFieldsets: true,
  host: true,
  keepAlive: true,
  keyPrefix: true,
  lazyConnect: true,
  maintEndpointType: true,
  maintNotifications: true,
  maintRelaxedCommandTimeout: true,
  maintRelaxedSocketTimeout: true,
  maxLoadingRetryTime: true,
  maxRetriesPerRequest: true,
  monitor: true,
  name: true,
  natMap: true,
  noDelay: true,
  offlineQueue: true,
  password: true,
  path: true,
  port: true,
  preferredSlaves: true,
  protocol: true,
  readOnly: true,
  reconnectOnError: true,
  replyMapping: true,
  retryStrategy: true,
  role: true,
  scripts: true,
  sentinelCommandTimeout: true,
  sentinelMaxConnections: true,
  sentinelPassword: true,
  sentinelReconnectStrategy: true,
  sentinelRetryStrategy: true,
  sentinels: true,
  sentinelTLS: true,
  sentinelUsername: true,
  showFriendlyErrorStack: true,
  socketTimeout: true,
  stringNumbers: true,
  tls: true,
  updateSentinels: true,
  username: true,
} satisfies Names<RedisOptions>;

const CLUSTER = {
  autoPipeliningIgnoredCommands: true,
  clusterNodeRetryStrategy: true,
  clusterRetryStrategy: true,
  commandTimeoutIncludesOfflineQueue: true,
  dnsLookup: true,
  enableAutoPipelining: true,
  enableOfflineQueue: true,
  enableReadyCheck: true,
  himportFieldsets: true,
  keyPrefix: true,
  lazyConnect: true,
  maxRedirections: true,
  natMap: true,
  redisOptions: true,
  resolveSrv: true,
  retryDelayOnClusterDown: true,
  retryDelayOnFailover: true,
  retryDelayOnMoved: true,
  retryDelayOnTryAgain: true,
  scaleReads: true,
  scripts: true,
  shardedSubscriberHealthCheckInterval: true,
  shardedSubscribers: true,
  showFriendlyErrorStack: true,
  slotsRefreshInterval: true,
  slotsRefreshTimeout: true,
  subscriberNodeRole: true,
  useSRVRecords: true,
} satisfies Names<ClusterOptions>;

/** What other clients call some of the options. */
const SYNONYMS = new Map([
  ['url', 'url, at the top level'],
  ['uri', 'url, at the top level'],
  ['hostname', 'host'],
  ['socket', 'host and port'],
  ['database', 'db'],
  ['user', 'username'],
  ['ssl', 'tls'],
]);

export function isRedisOption(key: string): boolean {
  return Object.hasOwn(REDIS, key);
}

/** ioredis ignores a key that it does not know, and would connect to another server or database than was meant. */
export function checkRedisOptions(options: unknown, what: string): void {
  checkKeys(options, REDIS, what, (key) => SYNONYMS.get(key.toLowerCase()));
}

export function checkClusterOptions(options: ClusterOptions): void {
  checkKeys(options, CLUSTER, 'cluster.options', (key) =>
    isRedisOption(key) ? `redisOptions.${key}` : undefined,
  );
  if (options.redisOptions !== undefined)
    checkRedisOptions(options.redisOptions, 'cluster.options.redisOptions');
}

function checkKeys(
  options: unknown,
  known: object,
  what: string,
  replacementFor: (key: string) => string | undefined,
): void {
  checkObject(options, what);
  const key = Object.keys(options as object).find((each) => !Object.hasOwn(known, each));
  if (key === undefined) return;
  const meant =
    Object.keys(known).find((name) => name.toLowerCase() === key.trim().toLowerCase()) ?? replacementFor(key);
  const advice = meant === undefined ? 'Check its spelling, or remove it' : `Use ${meant}`;
  throw new InvalidArgumentError(`${what}.${key} is not an ioredis option. ${advice}.`);
}

import type { ConnectionOptions } from 'node:tls';
import type { RedisOptions } from 'ioredis';
import { RedissonClient } from '../client.js';
import { InvalidArgumentError } from '../core/errors.js';
import type { RedissonOptions } from '../core/options.js';
import { toEndpoint } from '../core/redis/endpoint.js';
import { command } from '../core/redis/operation.js';
import type { CommandLine } from './command-line.js';

/** Unlike INFO, HELLO is open to every user. */
const hello = command(({ redis }) => redis.call('HELLO') as Promise<unknown[]>);

/** A client for whatever the URL leads to. One node of a cluster would show only its own locks. */
export async function connect({
  url,
  prefix,
  sentinel,
  sentinelPassword,
}: CommandLine): Promise<RedissonClient> {
  const open = (server: RedissonOptions): RedissonClient =>
    new RedissonClient({ ...server, keyPrefix: prefix });
  const { host, port, db, username, password, tls } = toEndpoint({ url }).redis.options as RedisOptions;
  const access = { username, password, tls: tls as ConnectionOptions | undefined };
  if (sentinel !== undefined) {
    const sentinelAccess = {
      sentinelPassword,
      sentinelTLS: access.tls,
      enableTLSForSentinelMode: Boolean(tls),
    };
    return open({ redis: { ...access, ...sentinelAccess, db, name: sentinel, sentinels: [{ host, port }] } });
  }

  const direct = open({ url });
  let mode: unknown;
  try {
    const [facts] = await RedissonClient.runtimeOf(direct).transport.run(hello, [], []);
    mode = facts[facts.indexOf('mode') + 1];
  } finally {
    if (mode !== 'standalone') await direct.close();
  }
  if (mode === 'standalone') return direct;
  if (mode === 'cluster')
    return open({ cluster: { nodes: [{ host, port }], options: { redisOptions: access } } });
  throw new InvalidArgumentError(
    "The URL names a Sentinel. Add --sentinel with the name of the master's group.",
  );
}

import { checkServerIdentity, type ConnectionOptions } from 'node:tls';
import type { DNSLookupFunction, RedisOptions } from 'ioredis';
import { RedissonClient } from '../client.js';
import { ignore } from '../core/clock.js';
import { InvalidArgumentError } from '../core/errors.js';
import { isRefusal } from '../core/redis/failures.js';
import { command } from '../core/redis/operation.js';
import type { RedissonOptions } from '../options.js';
import { toEndpoint } from '../servers/endpoint.js';
import type { CommandLine } from './command-line.js';

/** Unlike INFO, HELLO is open to every user. A server or proxy without it is taken for a single server. */
const readMode = command(async ({ redis }) => {
  const facts = (await redis.call('HELLO').catch((error: unknown) => {
    if (isRefusal(error)) return ['mode', 'standalone'];
    throw error;
  })) as unknown[];
  return facts[facts.indexOf('mode') + 1];
});

/** A node's certificate may name the node, or the host in the URL, as nodes are often announced by address. */
function alsoTrusting(host: string): ConnectionOptions {
  return {
    checkServerIdentity: (node, certificate) =>
      checkServerIdentity(node, certificate) && checkServerIdentity(host, certificate),
  };
}

/** A client for whatever the URL leads to. One node of a cluster would show only its own locks. */
export async function connect({
  url,
  prefix,
  sentinel,
  sentinelPassword,
  command: name,
}: CommandLine): Promise<RedissonClient> {
  // A check reports what would be logged or refused as findings of its own.
  const checking = { logger: { warn: ignore, error: ignore }, allowEviction: true, replicaSync: false };
  const open = (server: RedissonOptions): RedissonClient =>
    new RedissonClient({ ...server, keyPrefix: prefix, ...(name === 'check' && checking) });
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
    [mode] = await RedissonClient.runtimeOf(direct).transport.run(readMode, [], []);
  } finally {
    if (mode !== 'standalone') await direct.close();
  }
  if (mode === 'standalone') return direct;
  if (mode === 'cluster') {
    const redisOptions = { ...access, tls: tls && alsoTrusting(host!) };
    // By default ioredis would dial the host's address, and so not name the host to TLS.
    const dnsLookup: DNSLookupFunction = (name, found) => found(null, name);
    return open({ cluster: { nodes: [{ host, port }], options: { redisOptions, dnsLookup } } });
  }
  throw new InvalidArgumentError(
    "The URL names a Sentinel. Add --sentinel with the name of the master's group.",
  );
}

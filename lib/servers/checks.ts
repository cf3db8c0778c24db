import type { Log } from '../core/log.js';
import { RefusedError } from '../core/redis/failures.js';
import { command } from '../core/redis/operation.js';
import { Script } from '../core/redis/script.js';
import type { Transport } from '../core/redis/transport.js';
import type { Settings } from '../options.js';
import { ReplicaSync } from './replica-sync.js';

/** A script that writes, so that a replica, or a user without the right to run one, fails at start. */
const probe = new Script<number, [key: string], []>({
  name: 'probe',
  keys: ['key'],
  args: [],
  body: `
  return redis.call('DEL', key)`,
});
const readInfo = command(({ redis }, section: string) => redis.info(section));

/**
 * Resolves if Redis runs this user's scripts and takes writes, and otherwise rejects with the cause.
 * A second key, of another slot, shows whether a single endpoint has shards behind it.
 */
export async function checkConnection(transport: Transport, key: string): Promise<void> {
  const keys = transport.environment.clustered ? [key] : [key, `${key}:2`];
  await Promise.all(keys.map((each) => transport.run(probe, [each], [])));
}

/** Warns of settings that put locks at risk. Rejects if `replicaSync` was asked for and cannot be had. */
export async function checkSettings(transport: Transport, settings: Settings, log: Log): Promise<void> {
  const { replicaSync, links } = transport;
  const checks = links.topology.sampleSlots().map(async (slot) => {
    const sections = ['memory', 'replication'].map((section) => transport.run(readInfo, [], [section], slot));
    const info = await Promise.all(sections).then(String, (error) =>
      error instanceof RefusedError ? '' : undefined,
    );
    if (info === undefined) return;
    const policy = /^maxmemory_policy:(\S+)/m.exec(info)?.[1];
    if (policy !== undefined && policy !== 'noeviction') {
      log.warnOnce(
        'eviction',
        `Redis has maxmemory-policy ${policy}, so it may evict a held lock when it reaches maxmemory. Set it to noeviction.`,
      );
    }
    if (/^connected_slaves:0/m.test(info)) return;
    if (replicaSync instanceof ReplicaSync) {
      const tryWait = command((link) => replicaSync.tryWait(link));
      const [refusal] = await transport.run(tryWait, [], [], slot).catch(() => []);
      if (refusal) throw refusal.toError(links.topology.name, undefined);
    } else if (settings.replicaSync === undefined && info.includes('connected_slaves:')) {
      log.warnOnce(
        'replicas',
        'This Redis has replicas, but grants do not wait for them, so a failover can give a held lock to a second holder. Set replicaSync to true, or to false to accept that.',
      );
    }
  });
  await Promise.all(checks);
}

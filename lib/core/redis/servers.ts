import type { Log } from '../log.js';
import { RefusedError } from './failures.js';
import { command } from './operation.js';
import { Script } from './script.js';
import type { Transport } from './transport.js';

const SCAN_COUNT = 500;

/** A script that writes, so that a replica, or a user without the right to run one, fails at start. */
const probe = new Script<number, [key: string], []>({
  name: 'probe',
  keys: ['key'],
  args: [],
  body: `
  return redis.call('DEL', key)`,
});
const readInfo = command(({ redis }, section: string) => redis.info(section));
const scanPage = command(async (link, cursor: string, pattern: string, type: string) => {
  const options = ['MATCH', pattern, 'COUNT', SCAN_COUNT, ...(type === '' ? [] : ['TYPE', type])];
  const [next, keys] = (await link.redis.call('SCAN', cursor, ...options)) as [string, string[]];
  return { next, keys, link };
});

/**
 * Resolves if Redis runs this user's scripts and takes writes, and otherwise rejects with the cause.
 * A second key, of another slot, shows whether a single endpoint has shards behind it.
 */
export async function checkConnection(transport: Transport, key: string): Promise<void> {
  const keys = transport.environment.clustered ? [key] : [key, `${key}:2`];
  await Promise.all(keys.map((each) => transport.run(probe, [each], [])));
}

/** Warns of settings that put locks at risk. Rejects if `replicaSync` was asked for and cannot be had. */
export async function checkSettings(transport: Transport, log: Log): Promise<void> {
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
    if (replicaSync !== undefined) {
      const tryWait = command((link) => replicaSync.tryWait(link));
      const [refusal] = await transport.run(tryWait, [], [], slot).catch(() => []);
      if (refusal) throw refusal.toError(links.topology.name, undefined);
    } else if (transport.settings.replicaSync === undefined && info.includes('connected_slaves:')) {
      log.warnOnce(
        'replicas',
        'This Redis has replicas, but grants do not wait for them, so a failover can give a held lock to a second holder. Set replicaSync to true, or to false to accept that.',
      );
    }
  });
  await Promise.all(checks);
}

/** Pages of the keys that match, from every master. A key may appear twice. */
export async function* scan(transport: Transport, pattern: string, type = ''): AsyncGenerator<string[]> {
  const { topology } = transport.links;
  await topology.refresh();
  for (const slot of topology.sampleSlots()) {
    let cursor = '0';
    let server: unknown;
    for (;;) {
      const [{ next, keys, link }] = await transport.run(scanPage, [], [cursor, pattern, type], slot);
      // A cursor means nothing to another server, and a new link may lead to one.
      const restarted = cursor !== '0' && link !== server;
      server = link;
      cursor = restarted ? '0' : next;
      yield keys;
      if (cursor === '0' && !restarted) break;
    }
  }
}

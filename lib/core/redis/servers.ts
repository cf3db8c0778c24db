import { ignore } from '../clock.js';
import type { Log } from '../log.js';
import { command } from './operation.js';
import { Script } from './script.js';
import type { Transport } from './transport.js';

const SCAN_COUNT = 500;

/** A script, so that a user without the right to run them finds out at start. */
const probe = new Script<number, [key: string], []>({
  name: 'probe',
  keys: ['key'],
  args: [],
  body: ' return 1',
});
const memoryInfo = command(({ redis }) => redis.info('memory'));
const scanPage = command(async (link, cursor: string, pattern: string, type: string) => {
  const options = ['MATCH', pattern, 'COUNT', SCAN_COUNT, ...(type === '' ? [] : ['TYPE', type])];
  const [next, keys] = (await link.redis.call('SCAN', cursor, ...options)) as [string, string[]];
  return { next, keys, link };
});

/** Resolves if Redis runs scripts for this user, and otherwise rejects with the cause. */
export async function checkConnection(transport: Transport, key: string): Promise<void> {
  await transport.run(probe, [key], []);
}

/** Servers that hide INFO are not checked. */
export async function warnIfLocksCanBeEvicted(transport: Transport, log: Log): Promise<void> {
  const checks = transport.links.topology.sampleSlots().map(async (slot) => {
    const [info] = await transport.run(memoryInfo, [], [], slot);
    const policy = /^maxmemory_policy:(\S+)/m.exec(info)?.[1];
    if (policy === undefined || policy === 'noeviction') return;
    log.warnOnce(
      'eviction',
      `Redis has maxmemory-policy ${policy}, so it may evict a held lock when it reaches maxmemory. Set it to noeviction.`,
    );
  });
  await Promise.all(checks.map((check) => check.catch(ignore)));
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

import { command } from '../core/redis/operation.js';
import type { Transport } from '../core/redis/transport.js';

const SCAN_COUNT = 500;

const scanPage = command(async (connection, cursor: string, pattern: string, type: string) => {
  const options = ['MATCH', pattern, 'COUNT', SCAN_COUNT, ...(type === '' ? [] : ['TYPE', type])];
  const [next, keys] = (await connection.redis.call('SCAN', cursor, ...options)) as [string, string[]];
  return { next, keys, connection };
});

/** Pages of the keys that match, from every master. A key may appear twice. */
export async function* scan(transport: Transport, pattern: string, type = ''): AsyncGenerator<string[]> {
  const { topology } = transport.connections;
  await topology.refresh();
  for (const slot of topology.sampleSlots()) {
    let cursor = '0';
    let server: unknown;
    for (;;) {
      const [{ next, keys, connection }] = await transport.run(scanPage, [], [cursor, pattern, type], slot);
      // A cursor means nothing to another server, and a new connection may lead to one.
      const restarted = cursor !== '0' && connection !== server;
      server = connection;
      cursor = restarted ? '0' : next;
      yield keys;
      if (cursor === '0' && !restarted) break;
    }
  }
}

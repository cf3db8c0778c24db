import { setTimeout as sleep } from 'node:timers/promises';
import { startRedis } from '../../build/tools/redis-server.js';
import { connect } from '../contenders/connect.mjs';

/** A master, and a replica that is as far from it as the clients are. */
export async function replicated(proxy) {
  const master = await startRedis({ args: ['--repl-diskless-sync-delay', '0'] });
  const address = { host: '127.0.0.1', port: master.port };
  const distant = await proxy.before(address);
  const replica = await startRedis({ args: ['--replicaof', distant.host, String(distant.port)] });
  const admin = await connect(address);
  while (!(await admin.info('replication')).includes('state=online')) await sleep(50);
  await admin.set('replicated', 1);
  await admin.wait(1, 0);
  admin.disconnect();
  return { address, stop: () => Promise.all([replica.stop(), master.stop()]) };
}

import { setTimeout as sleep } from 'node:timers/promises';
import { startRedis } from '../../build/tools/redis-server.js';
import { connect } from '../contenders/connect.mjs';

/** A master, and a replica on the same network. */
export function replicated() {
  return startPair((address) => address);
}

/** A master, and a replica that is as far from it as the clients are. */
export function replicatedAfar(proxy) {
  return startPair((address) => proxy.before(address));
}

/** `route` gives the address at which the replica reaches its master. */
async function startPair(route) {
  const master = await startRedis({ args: ['--repl-diskless-sync-delay', '0'] });
  const address = { host: '127.0.0.1', port: master.port };
  const { host, port } = await route(address);
  const replica = await startRedis({ args: ['--replicaof', host, String(port)] });
  const admin = await connect(address);
  while (!(await admin.info('replication')).includes('state=online')) await sleep(50);
  await admin.set('replicated', 1);
  await admin.wait(1, 0);
  admin.disconnect();
  return { address, stop: () => Promise.all([replica.stop(), master.stop()]) };
}

import { LockFactory } from '@verrou/core';
import { RedisStore } from '@verrou/core/drivers/redis';
import { connect } from './connect.mjs';

export async function open(address) {
  const store = new RedisStore({ connection: await connect(address) });
  const factory = new LockFactory(store, { retry: { delay: 25 } });
  return { withLock: (name, body) => factory.createLock(name).run(body) };
}

import { describe, expect, test } from '@jest/globals';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const [FIRST, SECOND] = [1, 2].map((thread) => `3f2c1a9e-7b4d-4c1e-9a55-0d6e8f7a1b2c:${thread}`);

describe.each(['standalone', 'cluster'] as const)('on %s', (topology) => {
  const env = useRedis(topology, { replicas: 0 });

  test.each([
    { way: 'a release', free: (lock) => lock.writeLock().withLock(() => {}) },
    { way: 'the last reader', free: (lock) => lock.readLock().withLock(() => {}) },
    {
      way: 'a forced unlock',
      free: (lock) =>
        lock
          .writeLock()
          .lock()
          .then(() => lock.writeLock().forceUnlock()),
    },
  ])("$way wakes the first in the queue of Java's fair lock, and no other", async ({ free }) => {
    const name = env.name();
    const { admin } = await env.topology.masterOf(name);
    const [knowsSharding] = (await admin.call('COMMAND', 'INFO', 'SSUBSCRIBE')) as unknown[];
    const sharded = topology === 'cluster' && knowsSharding;
    const [first, second] = [FIRST, SECOND].map((owner) => `redisson_lock__channel:{${name}}:${owner}`);
    await admin.rpush(`redisson_lock_queue:{${name}}`, FIRST!, SECOND!);
    const listener = admin.duplicate();
    try {
      const messages: string[][] = [];
      listener.on(sharded ? 'smessage' : 'message', (...message) => messages.push(message));
      await listener[sharded ? 'ssubscribe' : 'subscribe'](first!, second!);
      await free(env.client().getReadWriteLock(name));
      await until(() => messages.length > 0);
      await listener.ping();
      expect(messages).toEqual([[first, '0']]);
      expect(await admin.lrange(`redisson_lock_queue:{${name}}`, 0, -1)).toEqual([FIRST, SECOND]);
    } finally {
      listener.disconnect();
    }
  });
});

// The least that a lock or a cache can ask of Redis: no waiting, no renewal, no re-entry.
import { randomUUID } from 'node:crypto';
import { connect } from './connect.mjs';

const DELETE_IF_OWNED = `
local owner = redis.call('GET', KEYS[1])
return owner == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`;

export async function open(address) {
  const redis = await connect(address);
  redis.defineCommand('deleteIfOwned', { numberOfKeys: 1, lua: DELETE_IF_OWNED });
  return {
    async withLock(name, body) {
      const owner = randomUUID();
      if (!(await redis.set(name, owner, 'PX', 30_000, 'NX'))) throw new Error(`${name} is already held`);
      try {
        return await body();
      } finally {
        await redis.deleteIfOwned(name, owner);
      }
    },
    cache: (load) => ({
      fill: async (key) => redis.set(key, JSON.stringify(await load())),
      read: async (key) => JSON.parse(await redis.get(key)),
    }),
  };
}

import { Redis } from 'ioredis';

/** Removes this run's keys from a server that is not ours: semaphores and latches never expire. */
export async function removeKeys(url: string, keyPrefix: string): Promise<void> {
  const redis = new Redis(url, { retryStrategy: () => null, connectTimeout: 2_000, commandTimeout: 2_000 });
  // The failing command reports the same error.
  redis.on('error', () => {});
  try {
    for await (const keys of redis.scanStream({ match: `*${keyPrefix}*`, count: 1_000 })) {
      if (keys.length > 0) await redis.unlink(keys);
    }
  } finally {
    redis.disconnect();
  }
}

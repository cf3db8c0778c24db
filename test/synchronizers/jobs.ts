import type { RedissonClient } from 'nestjs-redisson';
import type { JobContext } from '../support/spawn.js';

const NAMES = 10_000;
const AT_ONCE = 250;
const SHORT = '2s';

const limits = {
  window: (client, name) => client.getRateLimiter(name, { rate: 5, per: '1h' }).tryAcquire(),
  gcra: (client, name) => client.getRateLimiter(name, { rate: 5, per: '1h', burst: 5 }).tryAcquire(),
  semaphore: (client, name) => client.getSemaphore(name).tryAcquire(),
  permits: (client, name) => client.getPermitExpirableSemaphore(name, { permits: 5 }).tryAcquire(),
} satisfies Record<string, (client: RedissonClient, name: string) => Promise<unknown>>;

/** Makes all its calls at once, and counts those admitted. */
export async function rush({ client }: JobContext, kind: keyof typeof limits, name: string, calls: number) {
  const answers = await Promise.all(Array.from({ length: calls }, () => limits[kind](client, name)));
  return answers.filter(Boolean).length;
}

export async function awaitLatch({ client, emit }: JobContext, name: string, waiters: number) {
  const latch = client.getCountDownLatch(name);
  const waits = Array.from({ length: waiters }, () => latch.await());
  emit('waiting', await latch.getCount());
  return Promise.all(waits);
}

export async function holdPermits({ client }: JobContext, name: string, limit: number, permits: number) {
  await client.getPermitExpirableSemaphore(name, { permits: limit }).acquire({ permits });
}

const locks = {
  lock: (client, name) => client.getLock(name),
  read: (client, name) => client.getReadWriteLock(name).readLock(),
  write: (client, name) => client.getReadWriteLock(name).writeLock(),
  fair: (client, name) => client.getFairLock(name),
  fenced: (client, name) => client.getFencedLock(name, { tokenTtl: SHORT }),
  multi: (client, name) => client.getMultiLock(name, `${name}:other`),
} satisfies Record<string, (client: RedissonClient, name: string) => unknown>;

/** Most holds are released. Some are fought over, and some are left to expire. */
async function useHolds(index: number, take: (options: object) => Promise<{ release(): Promise<void> }>) {
  const use = async () => (await take({})).release();
  if (index % 10 === 0) await take({ leaseTime: SHORT });
  else if (index % 100 === 1) await Promise.all([use(), use()]);
  else await use();
}

async function useName(client: RedissonClient, kind: string, index: number): Promise<void> {
  const name = `${kind}:${index}`;
  if (kind === 'latch') {
    const latch = client.getCountDownLatch(name);
    await latch.trySetCount(1);
    await latch.countDown();
  } else if (kind === 'window' || kind === 'gcra') {
    const burst = kind === 'gcra' ? 2 : undefined;
    await client.getRateLimiter(name, { rate: 2, per: SHORT, burst }).acquire();
  } else if (kind === 'permits') {
    await useHolds(index, (options) =>
      client.getPermitExpirableSemaphore(name, { permits: 1 }).acquire(options),
    );
  } else {
    await useHolds(index, (options) => locks[kind as keyof typeof locks](client, name).lock(options));
  }
}

/** Resolves to the number of names used. */
export async function useManyNames({ client }: JobContext, kinds: string[]): Promise<number> {
  let used = 0;
  for (const kind of kinds) {
    for (let first = 0; first < NAMES; first += AT_ONCE) {
      const uses = Array.from({ length: AT_ONCE }, (_, offset) => useName(client, kind, first + offset));
      used += (await Promise.all(uses)).length;
    }
  }
  return used;
}

import type { Hold, HoldOptions, Lock, RedissonClient, WaitOptions } from 'nestjs-redisson';
import { RedissonThrottlerStorage } from 'nestjs-redisson/throttler';
import { until } from '../support/until.js';

export type Holdable = Pick<Lock, 'lock' | 'tryLock' | 'withLock'>;

export interface HoldKind {
  kind: string;
  /** Its scripts are named `<family>.acquire`, `.renew` and `.release`. */
  family: string;
  open: (client: RedissonClient, name: string) => Holdable;
  /** What a hold of this kind keeps out. */
  rival: (client: RedissonClient, name: string) => Holdable;
}

function singlePermit(client: RedissonClient, name: string): Holdable {
  const semaphore = client.getPermitExpirableSemaphore(name, { permits: 1 });
  return {
    lock: (options?: HoldOptions) => semaphore.acquire(options),
    tryLock: (options?: HoldOptions) => semaphore.tryAcquire(options),
    withLock: (body, options) => semaphore.withPermit(body, options),
  };
}

const plain = (client: RedissonClient, name: string) => client.getLock(name);
const reader = (client: RedissonClient, name: string) => client.getReadWriteLock(name).readLock();

export const holdKinds: HoldKind[] = [
  { kind: 'lock', family: 'lock', open: plain, rival: plain },
  { kind: 'fair lock', family: 'lock', open: (client, name) => client.getFairLock(name), rival: plain },
  { kind: 'fenced lock', family: 'lock', open: (client, name) => client.getFencedLock(name), rival: plain },
  { kind: 'read lock', family: 'read', open: reader, rival: plain },
  {
    kind: 'write lock',
    family: 'lock',
    open: (client, name) => client.getReadWriteLock(name).writeLock(),
    rival: reader,
  },
  {
    kind: 'multi-lock',
    family: 'lock',
    open: (client, name) => client.getMultiLock(name, `${name}:second`),
    rival: plain,
  },
  { kind: 'permit', family: 'permits', open: singlePermit, rival: singlePermit },
];

/** A stock of permits that nobody owns. */
export interface Allowance {
  acquire(options?: WaitOptions): Promise<void>;
  tryAcquire(options?: WaitOptions): Promise<boolean>;
  availablePermits(): Promise<number>;
}

export const PERMITS = 5;

export const limiterKinds = [
  {
    kind: 'sliding-window limiter',
    open: (client: RedissonClient, name: string): Allowance =>
      client.getRateLimiter(name, { rate: PERMITS, per: '1h' }),
  },
  {
    kind: 'burst limiter',
    open: (client: RedissonClient, name: string): Allowance =>
      client.getRateLimiter(name, { rate: 1, per: '1h', burst: PERMITS }),
  },
];

/**
 * Ends well within an outage, which must then not pass for "busy". Not for calls that replicas confirm:
 * on a busy machine their confirmation would come too late.
 */
export const SHORT_WAIT = 50;

type Call = (client: RedissonClient, name: string, waitTime: number) => Promise<unknown>;

/** Every kind of call that needs Redis and has no other way to go. Each succeeds on an unused name. */
export const calls: Record<string, Call> = {
  ...Object.fromEntries(
    holdKinds.flatMap(({ kind, open }) => [
      [`${kind}, waiting`, (client, name) => open(client, name).withLock(() => {})],
      [`${kind}, trying`, async (client, name) => (await open(client, name).tryLock())?.release()],
      [
        `${kind}, timed wait`,
        (client, name, waitTime) => open(client, name).withLock(() => {}, { waitTime }),
      ],
    ]),
  ),
  ...Object.fromEntries(
    limiterKinds.map(({ kind, open }) => [kind, (client, name) => open(client, name).tryAcquire()]),
  ),
  'multi-limiter': (client, name) =>
    client.getMultiLimiter({ name, rate: 1, per: '1h' }, { name, rate: 1, per: '1d', burst: 1 }).consume(),
  throttler: (client, name) => new RedissonThrottlerStorage(client).increment(name, 60_000, 1, 0, 'default'),
  once: (client, name) => client.getOnce('hooks', { ttl: '1m' }).run(name, () => 1),
  'semaphore acquire': (client, name) => client.getSemaphore(name).tryAcquire({ waitTime: 50 }),
  'semaphore release': (client, name) => client.getSemaphore(name).release(),
  'semaphore set': (client, name) => client.getSemaphore(name).trySetPermits(1),
  'latch set': (client, name) => client.getCountDownLatch(name).trySetCount(1),
  'latch wait': (client, name) => client.getCountDownLatch(name).await({ waitTime: 50 }),
  'cache put': (client, name) => client.getCache(name, { ttl: '1m' }).putAfter('key', () => 1),
  'cache evict': (client, name) => client.getCache(name, { ttl: '1m' }).evict('key'),
  'cache tag write': (client, name) => client.getCache(name, { ttl: '1m' }).evictTagsAfter('tag', () => 1),
};

/** Makes all the calls at once, and gives each one's error code, or `ok`. */
export async function callEverything(
  client: RedissonClient,
  prefix: string,
  waitTime = 30_000,
): Promise<Record<string, string>> {
  const outcomes = Object.entries(calls).map(async ([title, call]) => [
    title,
    await call(client, `${prefix}:${title}`, waitTime).then(
      () => 'ok',
      (error) => error.code ?? String(error),
    ),
  ]);
  return Object.fromEntries(await Promise.all(outcomes));
}

export const everyCall = (outcome: string) =>
  Object.fromEntries(Object.keys(calls).map((title) => [title, outcome]));

export async function isFree(lock: Holdable): Promise<boolean> {
  const hold = await lock.tryLock();
  await hold?.release();
  return hold !== null;
}

/** The limit is well below the default lease, so that expiry cannot pass for a clean-up. */
export const untilFree = (lock: Holdable) =>
  until(() => isFree(lock), { timeout: 10_000, what: 'the name to be free' });

export const untilLost = (hold: Hold) =>
  until(() => hold.signal.aborted, { what: `the loss of ${hold.name}` });

/** The error of a promise that must reject. It also keeps an early rejection from going unhandled. */
export function failureOf(promise: Promise<unknown>): Promise<Error & { code?: string }> {
  return promise.then(
    (value) => Promise.reject(new Error(`Expected a rejection, but got ${String(value)}`)),
    (error) => error,
  );
}

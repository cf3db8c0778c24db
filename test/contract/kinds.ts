import { LimitExceededError, type Lock, LockNotAcquiredError, type RedissonClient } from 'nestjs-redisson';

/** What every kind of hold offers, under the names that a lock gives it. */
export type Guard = Pick<Lock, 'lock' | 'tryLock' | 'withLock' | 'isLocked'>;

type Open<T> = (client: RedissonClient, name: string) => T;

export interface Kind {
  kind: string;
  open: Open<Guard>;
  /** What excludes it and is excluded by it. */
  rival: Open<Guard>;
  /** Whether two holds of this kind can live side by side. */
  shared: boolean;
  /** The error of a wait that ran out. */
  busy: typeof LockNotAcquiredError | typeof LimitExceededError;
  /** The keys whose TTL is the lease. */
  leaseKeys: (name: string) => string[];
}

function kind(title: string, open: Open<Guard>, particulars: Partial<Kind> = {}): Kind {
  const usual = { rival: open, shared: false, busy: LockNotAcquiredError };
  return { kind: title, open, ...usual, leaseKeys: (name) => [name], ...particulars };
}

const lockKind = (title: string, open: Open<Lock>, particulars?: Partial<Kind>) => ({
  ...kind(title, open, particulars),
  open,
});

const writeLock: Open<Lock> = (client, name) => client.getReadWriteLock(name).writeLock();
const readLock: Open<Lock> = (client, name) => client.getReadWriteLock(name).readLock();
const twoNames = (name: string) => [name, `${name}:second`];

const onlyPermit: Open<Guard> = (client, name) => {
  const semaphore = client.getPermitExpirableSemaphore(name, { permits: 1 });
  return {
    lock: (options) => semaphore.acquire(options),
    tryLock: (options) => semaphore.tryAcquire(options),
    withLock: (fn, options) => semaphore.withPermit(fn, options),
    isLocked: async () => (await semaphore.availablePermits()) === 0,
  };
};

/** The kinds that also have `forceUnlock` and `remainTimeToLive`. */
export const lockKinds = [
  lockKind('lock', (client, name) => client.getLock(name)),
  lockKind('write lock', writeLock),
  lockKind('read lock', readLock, { rival: writeLock, shared: true }),
  lockKind('fair lock', (client, name) => client.getFairLock(name)),
  lockKind('fenced lock', (client, name) => client.getFencedLock(name)),
  lockKind(
    'fair, fenced multi-lock',
    (client, name) => client.getFencedLock(twoNames(name), { fair: true }),
    { leaseKeys: twoNames },
  ),
  lockKind('multi-lock', (client, name) => client.getMultiLock(...twoNames(name)), { leaseKeys: twoNames }),
];

/** A new kind of hold joins the contract with one row, here or above. */
export const kinds: Kind[] = [
  ...lockKinds,
  kind('expirable permit', onlyPermit, {
    busy: LimitExceededError,
    leaseKeys: (name) => [`nestjs-redisson:permits:{${name}}`],
  }),
];

/** Runs a check that mostly waits over all kinds at once, and fails with the names of those that broke it. */
export async function forEveryKind(check: (kind: Kind) => Promise<void>): Promise<void> {
  const failures: string[] = [];
  await Promise.all(
    kinds.map((each) => check(each).catch((error: Error) => failures.push(`${each.kind}: ${error.stack}`))),
  );
  if (failures.length > 0) throw new Error(failures.join('\n\n'));
}

import { setTimeout as sleep } from 'node:timers/promises';
import type { Hold, Lock } from 'nestjs-redisson';
import { clock } from '../history.js';
import { unsafeLock } from './unsafe-lock.js';
import { type Claim, type Context, exclusive, LEASE, occupy, type Step, WAIT } from './workload.js';

const ACCOUNTS = ['account:a', 'account:b', 'account:c'];
/** A writer takes all of it and a reader one, so that only readers fit together. */
const SHELF = { name: 'shelf', capacity: 1000 };

/** Refuses a token below the highest it has seen. With a value it writes, and without one it reads. */
const FENCED_ACCESS = `
if tonumber(ARGV[1]) < tonumber(redis.call('GET', 'fence') or 0) then
  return false
end
redis.call('SET', 'fence', ARGV[1])
if ARGV[2] then
  redis.call('SET', 'ledger', ARGV[2])
end
return tonumber(redis.call('GET', 'ledger') or 0)`;

/** Takes the lock in one of the ways that callers do. */
async function visit({ history, random }: Context, lock: Lock, claims: Claim[]): Promise<boolean> {
  const stay = (hold: Hold) => occupy(history, hold, claims, random.between(1, 15));
  const way = random.pick(['scoped', 'scoped', 'reentered', 'leased', 'aborted', 'tried']);
  if (way === 'tried') {
    const hold = await lock.tryLock();
    if (hold === null) return false;
    await stay(hold);
    await hold.release();
    return true;
  }
  await lock.withLock(way === 'reentered' ? () => lock.withLock(stay) : stay, {
    waitTime: WAIT,
    ...(way === 'leased' && { leaseTime: LEASE }),
    ...(way === 'aborted' && { signal: AbortSignal.timeout(Math.ceil(random.between(0, 50))) }),
  });
  return true;
}

export const plainLock: Step = (context) => {
  const name = context.random.pick(ACCOUNTS);
  return visit(context, context.client.getLock(name), [exclusive(name)]);
};

export const multiLock: Step = (context) => {
  const first = context.random.pick(ACCOUNTS);
  const names = [first, context.random.pick(ACCOUNTS.filter((name) => name !== first))];
  const claims = names.map((name) => exclusive(name));
  return visit(context, context.client.getMultiLock(...names), claims);
};

export const fairLock: Step = (context) =>
  visit(context, context.client.getFairLock('counter'), [exclusive('counter')]);

export const readLock: Step = (context) =>
  visit(context, context.client.getReadWriteLock(SHELF.name).readLock(), [
    { ...exclusive(SHELF.name), ...SHELF },
  ]);

export const writeLock: Step = (context) =>
  visit(context, context.client.getReadWriteLock(SHELF.name).writeLock(), [
    { ...exclusive(SHELF.name), ...SHELF, share: SHELF.capacity },
  ]);

/** Outlasts its lease, so it depends on renewal. */
export const renewedLock: Step = async ({ client, database, history, random, unsafe }) => {
  const claim = exclusive('report');
  const stay = (hold: Pick<Hold, 'held'>) => occupy(history, hold, [claim], random.between(1.2, 1.5) * LEASE);
  if (unsafe) await unsafeLock(database, claim.name).withLock(stay);
  else await client.getLock(claim.name).withLock(stay, { waitTime: WAIT });
  return true;
};

/** Writes without looking at `held`, so only the fence protects the ledger. */
export const fencedLock: Step = ({ client, database, history, random }) => {
  const claim = exclusive('ledger');
  return client.getFencedLock(claim.name).withLock(
    async (hold) => {
      const token = hold.fencingToken;
      const read = (await database.eval(FENCED_ACCESS, 0, token)) as number | null;
      await occupy(history, hold, [{ ...claim, token }], random.between(1, 15));
      if (read === null || (await database.eval(FENCED_ACCESS, 0, token, read + 1)) === null) return false;
      history.record('fencedWrite', { value: read + 1 });
      return true;
    },
    { waitTime: WAIT },
  );
};

export const leaderElection: Step = async ({ client, history, random }) => {
  const claim = exclusive('leader');
  const election = client.getLeaderElection(claim.name);
  const term = {
    get held() {
      return election.isLeader;
    },
  };
  try {
    await election.start(() => {});
    while (!term.held && clock() < claim.calledAt + WAIT) await sleep(20);
    if (!term.held) return false;
    await occupy(history, term, [claim], random.chance(0.1) ? 1.2 * LEASE : random.between(20, 200));
    return true;
  } finally {
    await election.stop();
  }
};

import { setImmediate as tick, setTimeout as sleep } from 'node:timers/promises';
import { type HoldOptions, RedissonClient, type RedissonOptions } from 'nestjs-redisson';
import { kinds } from '../contract/kinds.js';
import type { JobContext } from '../support/spawn.js';
import { aborted, blocked, range } from './helpers.js';

const open = (client: RedissonClient, kind: string, name: string) =>
  kinds.find((each) => each.kind === kind)!.open(client, name);

/** Each task reads a counter, yields, and writes it back one higher. */
export async function increment({ client }: JobContext, kind: string, name: string, tasks: number) {
  const counter = `counter:${name}`;
  const step = async () => {
    const value = Number(await client.redis.get(counter));
    await tick();
    await client.redis.set(counter, value + 1);
  };
  await Promise.all(range(tasks).map(() => open(client, kind, name).withLock(step)));
}

/** Emits `held <name>`, and holds until the signal `release`. */
export function hold(context: JobContext, kind: string, name: string, options?: HoldOptions) {
  return open(context.client, kind, name).withLock(() => {
    context.emit(`held ${name}`);
    return context.signalled('release');
  }, options);
}

/** Several loops take the lock again and again, overlapping, until the signal `stop`. */
export async function churn({ client, emit, signalled }: JobContext, kind: string, name: string) {
  let stopped = false;
  let turns = 0;
  void signalled('stop').then(() => (stopped = true));
  const loop = async (index: number) => {
    while (!stopped) {
      await open(client, kind, name).withLock(() => sleep(7 + 3 * index));
      if (++turns === 10) emit('busy');
    }
  };
  await Promise.all(range(4).map(loop));
}

/** Appends the label to a list once it is in. */
export function signIn({ client }: JobContext, kind: string, name: string, label: unknown) {
  return open(client, kind, name).withLock(() => client.redis.rpush(`order:${name}`, String(label)));
}

/** Appends each token to a list while it holds the lock. */
export async function recordTokens({ client }: JobContext, name: string, tasks: number) {
  const lock = client.getFencedLock(name);
  await Promise.all(
    range(tasks).map(() => lock.withLock((held) => client.redis.rpush(`tokens:${name}`, held.fencingToken))),
  );
}

/** Each waiter has a client of its own, so that Redis sees as many separate processes. */
export async function queueClients(_: JobContext, options: RedissonOptions, name: string, count: number) {
  for (const _ of range(count))
    await blocked(name, () => new RedissonClient(options).getFairLock(name).lock());
}

/** Leaves a bare hold, a long lease, a waiter, a stuck body and an open connection for `close()` to end. */
export async function leaveEverythingOpen({ client, emit }: JobContext, name: string) {
  const report = (error: { code: string }) => emit('failed', error.code);
  await client.redis.ping();
  await client.getLock(name).lock();
  const leased = await client.getReadWriteLock(`${name}:read`).readLock().lock({ leaseTime: '1h' });
  void aborted(leased.signal).then((reason) => report(reason as { code: string }));
  const stuck = await client.getPermitExpirableSemaphore(name, { permits: 1 }).acquire();
  void stuck.run(() => new Promise(() => {}));
  const waiter = await blocked(name, () => client.getFairLock(name).lock({ waitTime: '1h' }));
  waiter.result.catch(report);
}

import { existsSync } from 'node:fs';
import type { Hold, RedissonClient } from 'nestjs-redisson';
import type { JobContext } from '../support/spawn.js';

type Options = { waitTime?: number; leaseTime?: number };

const locks = (client: RedissonClient, name: string) => ({
  lock: client.getLock(name),
  fair: client.getFairLock(name),
  fenced: client.getFencedLock(name),
  multi: client.getMultiLock(name, `${name}:other`),
  read: client.getReadWriteLock(name).readLock(),
});

export const KINDS = [
  'lock',
  'fair',
  'fenced',
  'multi',
  'read',
  'timed',
  'downgraded',
  'permits',
  'leader',
] as const;
export type Kind = (typeof KINDS)[number];

/** Resolves to null if it is busy. */
export async function take(client: RedissonClient, kind: Kind, name: string, options: Options = {}) {
  if (kind === 'permits')
    return client.getPermitExpirableSemaphore(name, { permits: 3 }).tryAcquire({ permits: 2, ...options });
  if (kind === 'timed') return client.getLock(name).tryLock({ leaseTime: 600_000, ...options });
  if (kind === 'leader')
    return new Promise<Hold>((elected) => void client.getLeaderElection(name).start(elected));
  if (kind !== 'downgraded') return locks(client, name)[kind].tryLock(options);
  const write = await client.getLock(name).lock();
  const read = await write.run(() => locks(client, name).read.lock());
  await write.release();
  return read;
}

/** What a rival asks for, to be kept out by that kind. */
export function rivalOf(kind: Kind): Kind {
  return kind === 'read' || kind === 'downgraded' || kind === 'leader' ? 'lock' : kind;
}

const holds: Hold[] = [];

/** Holds `<name>:<kind>` in every kind. */
export async function holdAll({ client }: JobContext, name: string) {
  for (const kind of KINDS) holds.push((await take(client, kind, `${name}:${kind}`))!);
}

export async function hold({ client }: JobContext, kind: Kind, name: string, times = 1) {
  const taken = await Promise.all(Array.from({ length: times }, () => take(client, kind, name)));
  holds.push(...(taken as Hold[]));
}

/** On a client that has not connected yet. */
export function holdOnNewClient({ library }: JobContext, options: object, name: string) {
  return new library.RedissonClient(options).getLock(name).lock();
}

/** Blocks the event loop until the test makes the file, and tells the states right after. */
export function blockUntilFileExists({ emit }: JobContext, file: string) {
  emit('blocking');
  while (!existsSync(file)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
  return states();
}

export const queue = ({ client }: JobContext, name: string) => client.getFairLock(name).lock();

export const states = () => holds.map(({ held, signal }) => (held && !signal.aborted ? 'held' : 'lost'));

export const reasons = () => holds.map(({ signal }) => signal.reason?.message);

/** Blocks the event loop several times, with one turn in between, and tells the states right after each. */
export async function block({ emit }: JobContext, ...durations: number[]) {
  const seen = new Set<string>();
  emit('blocking');
  for (const duration of durations) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, duration);
    for (const state of states()) seen.add(state);
    await new Promise(setImmediate);
  }
  return [...seen];
}

export const releaseAll = () => Promise.all(holds.splice(0).map((each) => each.release()));

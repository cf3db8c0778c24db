import { subscribe } from 'node:diagnostics_channel';
import type { JobContext } from '../support/worker.js';

export async function hold({ client, emit, signalled }: JobContext, name: string, side = 'write') {
  const lock = client.getReadWriteLock(name);
  await (side === 'read' ? lock.readLock() : lock.writeLock()).withLock(async () => {
    emit('held');
    await signalled('release');
  });
}

export function forwardDeadlocks({ emit }: JobContext) {
  subscribe('nestjs-redisson:deadlock', (event) => emit('deadlock', event));
}

/** Holds `outer`, and at the signal `go:<outer>` asks for `inner` too. */
export async function nest({ client, emit, signalled }: JobContext, outer: string, inner: string) {
  await client.getLock(outer).withLock(async () => {
    emit(`held:${outer}`);
    await signalled(`go:${outer}`);
    await client.getLock(inner).withLock(() => {});
  });
}

export async function campaign({ client, emit }: JobContext, name: string) {
  const election = client.getLeaderElection(name);
  await election.start(() => emit('elected', Date.now()));
  return election.isLeader;
}

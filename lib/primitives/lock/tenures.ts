import { ignore, now } from '../../core/clock.js';
import {
  type Lease,
  type Renewal,
  REVOCATION_LIFE,
  type Tenure,
  type Terms,
} from '../../core/holds/lease.js';
import type { Request } from '../../core/redis/request.js';
import type { LockResource } from './resource.js';
import { revoke } from './queue.lua.js';
import { releaseRead, renewRead, renewReadPart } from './read.lua.js';
import { releaseWrite, renewWrite } from './write.lua.js';

/**
 * For this long after Redis last confirmed a lock, it passes between waiters of one process without
 * a round trip. Longer is faster; shorter makes other processes wait less.
 */
const TURN = 4;

abstract class LockTenure {
  constructor(
    protected readonly lock: LockResource,
    readonly id: string,
  ) {}

  get key(): string {
    return this.lock.key;
  }

  revoke(): Promise<number> {
    return this.lock.runtime.transport.run(revoke, [this.lock.keys.queue], [this.id, REVOCATION_LIFE]);
  }

  released(): void {
    this.lock.wakeLocalWaiters();
  }

  shortened(): void {
    for (const line of this.lock.localLines()) line.wake();
  }
}

export class WriteTenure extends LockTenure implements Tenure {
  renew(duration: number): Request<number> {
    return this.lock.runtime.transport.submit(renewWrite, [this.key], [this.id, duration]);
  }

  release(): Request<number> {
    const { main, tag } = this.lock.keys;
    return this.lock.runtime.transport.submit(releaseWrite, [main], [this.id, tag]);
  }

  asShared(): Tenure {
    return new ReadTenure(this.lock, this.id);
  }

  handOver(lease: Lease): boolean {
    const { runtime } = this.lock;
    if (runtime.lines.blocked === 0) return false;
    const line = runtime.lines.find<LockWant, Lease>(this.lock.lineKey('write'));
    if (line === undefined || now() - lease.confirmedAt > TURN || lease.fencingToken !== undefined)
      return false;
    const mayPass = ({ resource, terms }: LockWant): boolean =>
      resource.handsOver && terms === runtime.watchdog;
    return mayPass({ resource: this.lock, terms: lease.terms }) && line.offer(lease, mayPass);
  }
}

export class ReadTenure extends LockTenure implements Tenure {
  /** @param duration The lease that Redis has as a read hold. Undefined until a downgrade has run. */
  constructor(
    lock: LockResource,
    id: string,
    private duration?: number,
  ) {
    super(lock, id);
  }

  renew(duration: number): Renewal {
    const { transport } = this.lock.runtime;
    if (transport.environment.clustered && duration === this.duration) return this.renewInParts(duration);
    const request = transport.submit(renewRead, this.keys, [this.id, duration, this.lock.keys.tag]);
    if (duration !== this.duration) request.reply.then(() => (this.duration = duration), ignore);
    return request;
  }

  release(): Request<number> {
    return this.lock.runtime.transport.submit(releaseRead, this.keys, [this.id, this.lock.keys.tag]);
  }

  private renewInParts(duration: number): Renewal {
    const [lock, readers, hold] = this.keys;
    const renew = (part: 'readers' | 'hold' | 'lock', key: string): Promise<number> =>
      this.lock.runtime.transport.run(renewReadPart, [key], [part, this.id, duration]);
    const sentAt = now();
    const parts = [renew('readers', readers), renew('hold', hold), renew('lock', lock)];
    return { sentAt, reply: Promise.all(parts).then((found) => Math.min(...found)) };
  }

  private get keys(): [lock: string, readers: string, hold: string] {
    const { keys } = this.lock;
    return [keys.main, keys.readers, keys.readHold(this.id)];
  }
}

export interface LockWant {
  readonly resource: LockResource;
  readonly terms: Terms;
}

import { now } from '../core/clock.js';
import type { Lease, Lockable, Sent, TakeReply } from '../core/holds/lockable.js';
import { Busy } from '../core/waiting/call.js';
import type { Waiter } from '../core/waiting/waiter.js';
import type { StoredLock, LockSide, LockState } from '../primitives/lock/stored-lock.js';
import type { StoredPermits } from '../primitives/permit-semaphore/permit-semaphore.js';
import { answered, type Memory } from './memory.js';

export interface Holding {
  lockable: MemoryLockable;
  readonly lease: Lease;
  expiresAt: number;
}

/** The granted leases under each key, by lease id. */
export type Holdings = Map<string, Map<string, Holding>>;

let lastToken = 0;

/** A lock or a semaphore's permits, in memory. */
export class MemoryLockable implements StoredLock, StoredPermits {
  readonly queue: string;
  channels: string[];
  fair = false;
  keepsHistory = false;
  /** False for the library's own locks, which a test neither sees nor disturbs. */
  visible = true;

  constructor(
    protected readonly memory: Memory,
    private readonly holdings: Holdings,
    readonly name: string,
    readonly key: string,
    readonly mode: Lockable['mode'],
    readonly limit = 1,
  ) {
    this.queue = `${mode} ${key}`;
    this.channels = [key];
  }

  get live(): Holding[] {
    return [...this.byId.values()].filter(({ expiresAt }) => expiresAt > now());
  }

  take(lease: Lease, waiter: Waiter): Sent<TakeReply> {
    const { live } = this;
    if (this.isBusy && this.channels.length > 0) waiter.queue.refuse(waiter, new Busy(Infinity, 'the test'));
    if (!this.hasRoom(lease.permits)) {
      const retryIn =
        live.length === 0 ? -1 : Math.min(...live.map(({ expiresAt }) => expiresAt)) - now() + 1;
      return answered([this.channels.length === 0 ? -1 : retryIn, live[0]?.lease.id]);
    }
    this.holdings.set(
      this.key,
      this.byId.set(lease.id, { lockable: this, lease, expiresAt: now() + lease.duration }),
    );
    if (this.visible) this.memory.taken.push(this.name);
    return answered(1);
  }

  renew(lease: Lease, duration: number): Sent<number> {
    const holding = this.find(lease);
    if (holding === undefined) return answered(0);
    holding.lockable = this;
    if (duration > 0) holding.expiresAt = now() + duration;
    if (lease.changed) this.memory.publish(this.key);
    return answered(1);
  }

  release(lease: Lease): Sent<number> {
    const found = this.find(lease) ? 1 : 0;
    this.leaveHistory(lease);
    this.byId.delete(lease.id);
    this.memory.publish(this.key);
    return answered(found);
  }

  /** No request is ever late here. */
  async revoke(): Promise<void> {}

  async used(): Promise<number> {
    return this.isBusy ? this.limit : this.permitsInUse;
  }

  async state(): Promise<LockState> {
    const { live } = this;
    if (live.length === 0) return this.isBusy ? ['write', -1, 1] : ['free', -2, 0];
    const ttl = Math.floor(Math.max(...live.map(({ expiresAt }) => expiresAt)) - now());
    return live[0]!.lockable.mode === 'shared' ? ['read', ttl, 1] : ['write', ttl, 0];
  }

  async force(side: LockSide): Promise<boolean> {
    const [mode] = await this.state();
    if (!this.isBusy && (mode === 'free' || (side !== 'any' && side !== mode))) return false;
    this.memory.faults.delete(this.name);
    this.holdings.delete(this.key);
    this.memory.publish(this.key);
    return true;
  }

  async issueToken(lease: Lease, floor: number): Promise<number> {
    return this.find(lease) ? floor || ++lastToken : 0;
  }

  async sinceLastHolder(): Promise<number> {
    const leftAt = this.memory.history.get(this.key);
    return leftAt === undefined ? -1 : (now() - leftAt) * 1000;
  }

  leaveHistory({ idleTime }: Lease): void {
    if (this.keepsHistory && idleTime < Infinity && this.mode === 'exclusive')
      this.memory.history.set(this.key, now() - idleTime);
  }

  hasRoom(permits: number): boolean {
    if (this.isBusy) return false;
    if (this.mode === 'pooled') return this.permitsInUse + permits <= this.limit;
    return this.live.every(({ lockable }) => this.mode === 'shared' && lockable.mode === 'shared');
  }

  private get isBusy(): boolean {
    return this.visible && this.memory.isBusy(this.name);
  }

  private get permitsInUse(): number {
    return this.live.reduce((sum, { lease }) => sum + lease.permits, 0);
  }

  private get byId(): Map<string, Holding> {
    return this.holdings.get(this.key) ?? new Map();
  }

  private find({ id }: Lease): Holding | undefined {
    const holding = this.byId.get(id);
    return holding && holding.expiresAt > now() ? holding : undefined;
  }
}

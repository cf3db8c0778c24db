import type { Holds } from '../../core/holds/holds.js';
import { runInScope } from '../../core/holds/scope.js';
import type { Copies } from './copies.js';
import { NearLease } from './lease.js';
import type { Registry } from './registry.js';
import type { NearSettings } from './settings.js';

const REJOIN_DELAY = 250;

/** An entry's text, and how long it has left, as of one moment. */
export type TimedEntry = [text: string | null, ttl: number];

/** One client's memory for one cache. Reads start its lease, and start another when that has ended. */
export class NearMember {
  private lease: NearLease | undefined;

  /** @param read By a request that is sent after the call. */
  constructor(
    private readonly holds: Holds,
    private readonly registry: Registry,
    readonly settings: NearSettings,
    readonly read: (entry: string) => Promise<TimedEntry>,
  ) {}

  /** Undefined unless a lease covers a read that starts at this time. */
  copiesAt(time: number): Copies | undefined {
    const { lease, holds } = this;
    if (lease?.covers(time)) return lease.copies;
    const mayJoin = lease === undefined || time > (lease.endedAt ?? Infinity) + REJOIN_DELAY;
    if (mayJoin && !holds.isShuttingDown)
      this.lease = runInScope(undefined, () => new NearLease(holds, this.registry, this.settings));
    return undefined;
  }

  drop(key: string): void {
    this.lease?.copies.drop([key]);
  }
}

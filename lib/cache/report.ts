import { AsyncLocalStorage } from 'node:async_hooks';
import { type CacheCallEvent, type CacheEvent, events } from '../core/events.js';
import type { Holds } from '../core/holds/holds.js';

/** Publishes the steps of one call on an entry, on tags or on the whole cache. */
export class Report<Subject extends CacheCallEvent = CacheCallEvent> {
  /** For the call's lock or wait queue, which may notice the wait in another caller's context. */
  readonly onWait = events.cacheWait.hasSubscribers
    ? AsyncLocalStorage.bind(() => this.waiting())
    : undefined;
  private hasWaited = false;
  private hasEvicted = false;

  constructor(protected readonly subject: Subject) {}

  hidden(): void {
    if (events.cacheHide.hasSubscribers) events.cacheHide.publish(this.subject);
  }

  evicted(): void {
    if (!this.hasEvicted && events.cacheEvict.hasSubscribers) events.cacheEvict.publish(this.subject);
    this.hasEvicted = true;
  }

  private waiting(): void {
    if (!this.hasWaited) events.cacheWait.publish(this.subject);
    this.hasWaited = true;
  }
}

/** For a call on one entry, which may also have a value to store. */
export class EntryReport extends Report<CacheEvent> {
  storeAttempted(isStored: boolean, ttl: number): void {
    if (!isStored) events.cacheDiscard.publish(this.subject);
    else if (events.cacheStore.hasSubscribers) events.cacheStore.publish({ ...this.subject, ttl });
  }

  refreshed(failure?: { error: unknown }): void {
    events.cacheRefresh.publish({ ...this.subject, ...failure });
  }
}

export function reportOn({ name, holds }: { name: string; holds: Holds }, key: string | number): EntryReport {
  return new EntryReport({ cache: name, key: String(key), client: holds.queues.client });
}

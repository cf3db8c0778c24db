import { LRUCache } from 'lru-cache';
import type { Holds } from '../../core/holds/holds.js';
import type { Transport } from '../../core/redis/transport.js';
import { readWithTtl } from '../cache.lua.js';
import { SharedReads } from '../shared-reads.js';
import type { TimedReading } from '../store.js';
import { Announcer } from './announcer.js';
import { NearMember } from './member.js';
import { Registry } from './registry.js';
import type { NearSettings } from './settings.js';

/** Cache names may come from user data, so the table is bounded. An evicted cache still works, but shares no state. */
const MAX_CACHES = 10_000;

export interface NearCache {
  readonly announcer: Announcer;
  member(settings: NearSettings): NearMember;
  read(key: string): Promise<TimedReading>;
  /** Call it before submitting an eviction, so that this client's later reads see it even if it is not awaited. */
  invalidate(key: string): void;
}

/** What one client's `getCache` calls with the same name share, since an app may make one for each request. */
export class NearCaches {
  private readonly byKey = new LRUCache<string, NearCache>({ maxSize: MAX_CACHES, sizeCalculation: () => 1 });
  private readonly reads: SharedReads<TimedReading>;

  constructor(
    private readonly transport: Transport,
    private readonly holds: Holds,
  ) {
    this.reads = new SharedReads((key) => transport.submit(readWithTtl, [key], []));
  }

  of(registryKey: string): NearCache {
    let cache = this.byKey.get(registryKey);
    if (cache === undefined) this.byKey.set(registryKey, (cache = this.open(registryKey)));
    return cache;
  }

  private open(registryKey: string): NearCache {
    const { holds, reads } = this;
    const registry = new Registry(this.transport, registryKey);
    const members = new Map<string, NearMember>();
    return {
      announcer: new Announcer(registry, holds.queues.messages, `writer:${holds.identity.next()}`),
      read: (key) => reads.read(key),
      invalidate(key) {
        reads.stopSharing(key);
        for (const member of members.values()) member.drop(key);
      },
      member(settings) {
        const id = JSON.stringify(settings);
        if (!members.has(id)) members.set(id, new NearMember(holds, registry, settings));
        return members.get(id)!;
      },
    };
  }
}

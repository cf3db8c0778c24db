import type { Lease, Sent, TakeReply } from '../core/holds/resource.js';
import { type Keys, startingWith } from '../core/keys.js';
import { scan } from '../core/redis/servers.js';
import type { Transport } from '../core/redis/transport.js';
import type { LockKeys } from '../primitives/lock/keys.js';
import { RedisReadLock, RedisWriteLock } from '../primitives/lock/redis-lock.js';
import type { LockResource } from '../primitives/lock/resource.js';
import {
  beginWrite,
  endFill,
  endWrite,
  evictEntry,
  lookUpOrFill,
  readEntry,
  renewFill,
} from './cache.lua.js';
import { MARKER } from './codec.js';
import { CacheKeys } from './keys.js';
import type { CacheStore, FillResource } from './store.js';

/** If a write outlasts its mark, its value is merely not cached. */
const MARK_LIFE = 60_000;

class RedisFill implements FillResource {
  readonly mode = 'exclusive';
  readonly name: string;
  readonly line: string;
  readonly channels: string[];
  unreadable = '';
  value: FillResource['value'];

  constructor(
    private readonly transport: Transport,
    readonly key: string,
    private readonly writers: LockKeys,
  ) {
    this.name = this.line = key;
    this.channels = writers.channels;
  }

  take(lease: Lease): Sent<TakeReply> {
    const { key, writers, unreadable } = this;
    return this.transport.submit(
      lookUpOrFill,
      [key, writers.main],
      [markerOf(lease), lease.duration, unreadable],
    );
  }

  renew(lease: Lease, duration: number): Sent<number> {
    return this.transport.submit(renewFill, [this.key], [markerOf(lease), duration]);
  }

  release(lease: Lease): Sent<number> {
    const { text = '', ttl = 0 } = this.value ?? {};
    return this.transport.submit(endFill, [this.key], [markerOf(lease), text, ttl, this.writers.tag]);
  }

  /** A late marker only makes readers wait out its short lease. */
  revoke(): Promise<void> {
    return Promise.resolve();
  }
}

function markerOf({ id }: Lease): string {
  return `${MARKER}fill ${id}`;
}

export class RedisCache implements CacheStore {
  private readonly keys: CacheKeys;

  constructor(
    private readonly transport: Transport,
    keys: Keys,
    name: string,
  ) {
    this.keys = new CacheKeys(keys, name);
  }

  keyOf(key: string): string {
    return this.keys.entry(key);
  }

  read(entry: string): Promise<[text: string | null]> {
    return this.transport.run(readEntry, [entry], []);
  }

  fill(entry: string): FillResource {
    return new RedisFill(this.transport, entry, this.keys.lockOf(entry));
  }

  writers(entry: string, style: 'write' | 'read'): LockResource {
    const keys = this.keys.lockOf(entry);
    return style === 'read'
      ? new RedisReadLock(this.transport, keys)
      : new RedisWriteLock(this.transport, keys, style, false);
  }

  beginWrite(entry: string, { id }: Lease, marker: string): Sent<number> {
    return this.transport.submit(beginWrite, [entry, this.keys.lockOf(entry).main], [id, marker, MARK_LIFE]);
  }

  endWrite(entry: string, { id }: Lease, marker: string, text: string, ttl: number): Promise<number> {
    return this.transport.run(endWrite, [entry, this.keys.lockOf(entry).main], [id, marker, text, ttl]);
  }

  evict(entry: string): Promise<number> {
    return this.transport.run(evictEntry, [entry], [this.keys.lockOf(entry).tag]);
  }

  async clear(): Promise<void> {
    for await (const entries of scan(this.transport, startingWith(this.keys.start))) {
      await Promise.all(entries.map((entry) => this.evict(entry)));
    }
  }
}

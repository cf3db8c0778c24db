import { createHash, randomBytes } from 'node:crypto';
import type { Lease, Sent, TakeReply } from '../core/holds/lockable.js';
import { type Keys, startingWith } from '../core/keys.js';
import type { Transport } from '../core/redis/transport.js';
import type { LockKeys } from '../primitives/lock/keys.js';
import { redisLock } from '../primitives/lock/redis-lock.js';
import type { StoredLock } from '../primitives/lock/stored-lock.js';
import { scan } from '../servers/scan.js';
import {
  beginWrite,
  endFill,
  endWrite,
  evictEntry,
  isHeld,
  lookUpOrFill,
  renewFill,
  ensureTagToken,
} from './cache.lua.js';
import { CacheKeys } from './keys.js';
import type { NearMember } from './near/member.js';
import type { NearCache, NearCaches } from './near/near-caches.js';
import type { NearSettings } from './near/settings.js';
import type { SharedReads } from './shared-reads.js';
import { ANY_READER, type CacheStore, type LockableFill, type TimedReading, UNTAGGED } from './store.js';

/** If a write outlasts its marker, its value is merely not cached. */
const MARKER_LIFE = 60_000;

class RedisFill implements LockableFill {
  readonly mode = 'exclusive';
  readonly name: string;
  readonly channels: string[];
  unusable: string | undefined;
  tagDigest = UNTAGGED;
  kept: string | undefined;
  readerKind = ANY_READER;
  takesOver: LockableFill['takesOver'] = 'when due';
  value: LockableFill['value'];
  private readonly writers: LockKeys;

  constructor(
    private readonly transport: Transport,
    readonly key: string,
    readonly queue: string,
    private readonly keys: CacheKeys,
  ) {
    this.name = key;
    this.writers = keys.lockOf(key);
    this.channels = this.writers.channels;
  }

  take({ id, duration }: Lease): Sent<TakeReply> {
    const { key, beside, writers, unusable, kept = '', tagDigest, readerKind, takesOver } = this;
    return this.transport.submit(
      lookUpOrFill,
      [key, beside, writers.main],
      [id, duration, digestOf(unusable), kept, tagDigest, readerKind, takesOver],
    );
  }

  renew({ id }: Lease, duration: number): Sent<number> {
    return this.transport.submit(renewFill, [this.key, this.beside], [id, this.kept ?? '', duration]);
  }

  release({ id }: Lease): Sent<number> {
    const { key, beside, kept = '', value, writers } = this;
    const { text = '', ttl = '' } = value ?? {};
    return this.transport.submit(endFill, [key, beside], [id, kept, text, ttl, writers.tag]);
  }

  /** A late marker only makes readers wait out its short lease. */
  revoke(): Promise<void> {
    return Promise.resolve();
  }

  /** A migrating slot refuses a script for two keys if one is missing, so the second is named only when needed. */
  private get beside(): string {
    return this.kept === undefined ? this.key : this.keys.beside(this.key);
  }
}

function digestOf(text: string | undefined): string {
  if (text === undefined) return '';
  // Bytes that are not UTF-8 do not survive the trip, so their digest would never match.
  return text.includes('\uFFFD') ? '*' : createHash('sha1').update(text).digest('hex');
}

export class RedisCache implements CacheStore {
  readonly everything: string;
  readonly maxWaitForWriter = 250;
  private readonly keys: CacheKeys;
  private readonly near: NearCache;

  constructor(
    private readonly transport: Transport,
    private readonly reads: SharedReads<[text: string | null]>,
    nearCaches: NearCaches,
    keys: Keys,
    name: string,
  ) {
    this.keys = new CacheKeys(keys, name);
    this.near = nearCaches.of(this.keys.near);
    this.everything = this.keys.everything;
  }

  keyOf(key: string): string {
    return this.keys.entry(key);
  }

  tagKeyOf(tag: string): string {
    return this.keys.tag(tag);
  }

  read(entry: string): Promise<[text: string | null]> {
    return this.reads.read(entry);
  }

  readTimed(entry: string): Promise<TimedReading> {
    return this.near.read(entry);
  }

  fill(entry: string, queue: string): LockableFill {
    return new RedisFill(this.transport, entry, queue, this.keys);
  }

  ensureToken(tagKey: string, life: number): Promise<[token: string | null]> {
    const nonce = randomBytes(6).toString('base64url');
    return this.transport.run(ensureTagToken, [tagKey, this.keys.lockOf(tagKey).main], [nonce, life]);
  }

  async isBeingCleared(): Promise<boolean> {
    return (await this.transport.run(isHeld, [this.keys.lockOf(this.everything).main], [])) === 1;
  }

  writers(entry: string, style: 'write' | 'read'): StoredLock {
    return redisLock(this.transport, this.keys.lockOf(entry), style, 'own');
  }

  async beginWrite(
    entry: string,
    { id }: Lease,
    marker: string,
  ): Promise<{ isMarked: boolean; wasSentOnce: boolean }> {
    const request = this.transport.submit(
      beginWrite,
      [entry, this.keys.lockOf(entry).main],
      [id, marker, MARKER_LIFE],
    );
    const reply = await this.near.announcer.after(request.reply, entry, (marked) => marked === 1);
    return { isMarked: reply === 1, wasSentOnce: request.sends === 1 };
  }

  async endWrite(entry: string, { id }: Lease, marker: string, text: string, ttl: number): Promise<boolean> {
    const ended = this.transport.run(
      endWrite,
      [entry, this.keys.lockOf(entry).main],
      [id, marker, text, ttl],
    );
    const [stored] = await this.near.announcer.after(ended, entry, ([, wasHidden]) => wasHidden === 0);
    return stored === 1;
  }

  evict(entry: string): Promise<number> {
    this.near.invalidate(entry);
    return this.near.announcer.after(this.remove(entry), entry);
  }

  clear(): Promise<void> {
    return this.near.announcer.after(this.removeAll(), null);
  }

  member(settings: NearSettings): NearMember {
    return this.near.member(settings);
  }

  private remove(entry: string): Promise<number> {
    this.reads.stopSharing(entry);
    return this.transport.run(evictEntry, [entry], [this.keys.lockOf(entry).tag]);
  }

  private async removeAll(): Promise<void> {
    for await (const entries of scan(this.transport, startingWith(this.keys.start))) {
      await Promise.all(entries.map((entry) => this.remove(entry)));
    }
  }
}

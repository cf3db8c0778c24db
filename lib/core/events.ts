import { channel } from 'node:diagnostics_channel';

export type PrimitiveKind = 'lock' | 'read-lock' | 'permit' | 'semaphore' | 'latch' | 'rate-limiter';

export interface ClientEvent {
  /** The `name` of the client, if it has one. */
  readonly client?: string;
}

/** One call on a primitive. All events of that call carry the same `id`. */
export interface CallEvent extends ClientEvent {
  readonly id: number;
  readonly kind: PrimitiveKind;
  readonly name: string;
  /** A decorator's key template, or the `label` option: safe as a metric label, unlike `name`. */
  readonly label: string | undefined;
}

/** With neither `key` nor `tags`, it is about the whole cache. */
export interface CacheCallEvent extends ClientEvent {
  readonly cache: string;
  readonly key?: string;
  readonly tags?: readonly string[];
}

export interface CacheEvent extends ClientEvent {
  readonly cache: string;
  readonly key: string;
}

/** What is published on each `node:diagnostics_channel`. Times are milliseconds. */
export interface RedissonEvents {
  /** The call could not proceed at once. Either `acquired` or `refused` follows. */
  'nestjs-redisson:wait': CallEvent;
  /** For a lock, read lock or permit, `released` follows when the owner releases it. */
  'nestjs-redisson:acquired': CallEvent & { readonly waited: number };
  'nestjs-redisson:released': CallEvent & { readonly held: number };
  'nestjs-redisson:lost': CallEvent & { readonly reason: string };
  /** `reason` is `'busy'`, `'aborted'` or an error's `code`. */
  'nestjs-redisson:refused': CallEvent & { readonly waited: number; readonly reason: string };
  /** The holder of each name waits for the next, and the last for the first. */
  'nestjs-redisson:deadlock': ClientEvent & { readonly cycle: readonly string[]; readonly rejected: boolean };
  /** `near` is set if the value came from this process's memory. */
  'nestjs-redisson:cache-hit': CacheEvent & { readonly near?: true };
  'nestjs-redisson:cache-miss': CacheEvent;
  /** A reader that has missed, or a writer, waits for another's load or write. */
  'nestjs-redisson:cache-wait': CacheCallEvent;
  /** The entry expires after `ttl`. Redis tells nobody when it does. */
  'nestjs-redisson:cache-store': CacheEvent & { readonly ttl: number };
  /** A loaded or written value was not stored, because it may be out of date or Redis did not answer. */
  'nestjs-redisson:cache-discard': CacheEvent;
  /** An expired value was served under `staleIfError`, because its loader threw `error`. */
  'nestjs-redisson:cache-stale': CacheEvent & { readonly error: unknown };
  /** A load under `refreshAhead` has ended. `error` is present if it failed. */
  'nestjs-redisson:cache-refresh': CacheEvent & { readonly error?: unknown };
  /** A write is about to run, and readers miss until it ends. */
  'nestjs-redisson:cache-hide': CacheCallEvent;
  'nestjs-redisson:cache-evict': CacheCallEvent;
}

interface TypedChannel<Message> {
  readonly hasSubscribers: boolean;
  publish(message: Message): void;
}

function open<Name extends keyof RedissonEvents>(name: Name): TypedChannel<RedissonEvents[Name]> {
  return channel(name);
}

/** Check `hasSubscribers` before building a message, so that an event without listeners costs nothing. */
export const events = {
  wait: open('nestjs-redisson:wait'),
  acquired: open('nestjs-redisson:acquired'),
  released: open('nestjs-redisson:released'),
  lost: open('nestjs-redisson:lost'),
  refused: open('nestjs-redisson:refused'),
  deadlock: open('nestjs-redisson:deadlock'),
  cacheHit: open('nestjs-redisson:cache-hit'),
  cacheMiss: open('nestjs-redisson:cache-miss'),
  cacheWait: open('nestjs-redisson:cache-wait'),
  cacheStore: open('nestjs-redisson:cache-store'),
  cacheDiscard: open('nestjs-redisson:cache-discard'),
  cacheStale: open('nestjs-redisson:cache-stale'),
  cacheRefresh: open('nestjs-redisson:cache-refresh'),
  cacheHide: open('nestjs-redisson:cache-hide'),
  cacheEvict: open('nestjs-redisson:cache-evict'),
};

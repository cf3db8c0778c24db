import { createHash } from 'node:crypto';
import type { Keys } from '../core/keys.js';
import { LockKeys } from '../primitives/lock/keys.js';

/** Escaped so that a name cannot run into a key, nor either into the hash tag around them. */
function escape(text: string, special: RegExp): string {
  return text.replace(special, (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`);
}

const MAX_PLAIN_BYTES = 1024;
/** Most keys are like this, and one test is quicker than the checks and the escaping. */
const PLAIN = /^[\w:.-]{1,256}$/;

/** A key or a tag. Text that cannot stand in a name gets a digest, behind an escape that no plain text has. */
function nameOf(text: string): string {
  if (PLAIN.test(text)) return text;
  const isShort = text.length * 3 <= MAX_PLAIN_BYTES || Buffer.byteLength(text) <= MAX_PLAIN_BYTES;
  if (text !== '' && isShort && text.isWellFormed()) return escape(text, /[%{}]/g);
  return `%#${createHash('sha256').update(text, 'utf16le').digest('base64url')}`;
}

/** Names the Redis keys of one cache. */
export class CacheKeys {
  /** Starts the key of every entry. */
  readonly start: string;
  /** Stands for every entry, and is the key of none. */
  readonly everything: string;
  /** The registry of the clients that keep near copies. */
  readonly near: string;
  private readonly tagStart: string;
  private readonly hashTagStart: string;

  constructor(
    private readonly keys: Keys,
    name: string,
  ) {
    this.hashTagStart = `{${escape(name, /[%{}:]/g)}:`;
    this.start = keys.internal(`cache:${this.hashTagStart}`);
    this.everything = `${this.start}}`;
    this.near = keys.internal(`cache-near:${this.hashTagStart}}`);
    this.tagStart = keys.internal(`cache-tag:${this.hashTagStart}`);
  }

  entry(key: string): string {
    return `${this.start}${nameOf(key)}}`;
  }

  tag(tag: string): string {
    return `${this.tagStart}${nameOf(tag)}}`;
  }

  /** Holds the marker of a fill while the entry stays in place. */
  beside(entry: string): string {
    return this.keys.internal(`cache-fill:${this.hashTagStart}${entry.slice(this.start.length)}`);
  }

  /** The lock that writers of this entry or tag take. An entry's readers listen on that lock's channels. */
  lockOf(key: string): LockKeys {
    const [kind, start] = key.startsWith(this.start) ? ['cache', this.start] : ['cache-tag', this.tagStart];
    const lock = this.keys.internal(`${kind}-writers:${this.hashTagStart}${key.slice(start.length)}`);
    return new LockKeys(this.keys, lock.slice(this.keys.prefix.length));
  }
}

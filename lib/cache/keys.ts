import type { Keys } from '../core/keys.js';
import { LockKeys } from '../primitives/lock/keys.js';

/** Escaped so that a name cannot run into a key, nor either into the hash tag around them. */
function escape(text: string, special: RegExp): string {
  return text.replace(special, (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`);
}

/** Names the Redis keys of one cache. */
export class CacheKeys {
  /** Starts the key of every entry. */
  readonly start: string;
  private readonly writersStart: string;

  constructor(
    private readonly keys: Keys,
    name: string,
  ) {
    const opening = `{${escape(name, /[%{}:]/g)}:`;
    this.start = keys.internal(`cache:${opening}`);
    this.writersStart = keys.internal(`cache-writers:${opening}`).slice(keys.prefix.length);
  }

  entry(key: string): string {
    return `${this.start}${escape(key, /[%{}]/g)}}`;
  }

  /** The lock that writers of this entry take. Its readers listen on that lock's channels. */
  lockOf(entry: string): LockKeys {
    return new LockKeys(this.keys, this.writersStart + entry.slice(this.start.length));
  }
}

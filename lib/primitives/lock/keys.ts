import type { Keys } from '../../core/keys.js';

/** Where one lock lives in Redis. `tag` is what Java's names for it are built on. */
export class LockKeys {
  readonly main: string;
  readonly tag: string;
  readonly queue: string;

  constructor(
    private readonly keys: Keys,
    readonly name: string,
  ) {
    this.main = keys.main(name);
    this.tag = keys.javaTag(this.main);
    // Java gives `a` and `{a}` the same tag, and they must not share a queue.
    this.queue = keys.internal(this.tag === this.main ? 'queue:=' : 'queue:') + this.tag;
  }

  get readers(): string {
    return this.keys.own('readers', this.main);
  }

  get offers(): string {
    return this.keys.own('offers', this.main);
  }

  get token(): string {
    return `${this.keys.prefix}redisson_lock_token:${this.tag}`;
  }

  /** Java's plain and read/write locks each listen on one of these. We listen on both. */
  get channels(): string[] {
    const { prefix } = this.keys;
    return [`${prefix}redisson_lock__channel:${this.tag}`, `${prefix}redisson_rwlock:${this.tag}`];
  }

  /** A departing Java reader deletes the lock unless it finds this key for every other reader. */
  readHold(id: string): string {
    return `${this.keys.prefix}${this.tag}:${id}:rwlock_timeout:1`;
  }
}

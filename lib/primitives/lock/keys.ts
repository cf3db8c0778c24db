import type { Keys } from '../../core/keys.js';

/** What stands for all our waiters in the wait queue of Java's fair lock. */
export const JAVA_PLACE = 'nestjs-redisson';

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

  get history(): string {
    return this.keys.own('history', this.main);
  }

  get token(): string {
    return `${this.keys.prefix}redisson_lock_token:${this.tag}`;
  }

  /** Java's plain and read/write locks each listen on one of these. We listen on both. */
  get channels(): string[] {
    const { prefix } = this.keys;
    return [`${prefix}redisson_lock__channel:${this.tag}`, `${prefix}redisson_rwlock:${this.tag}`];
  }

  /** Where Java's fair lock announces a release while our waiters are first in its queue. */
  get javaFairChannel(): string {
    return `${this.keys.prefix}redisson_lock__channel:${this.tag}:${JAVA_PLACE}`;
  }

  /** The list on which this ticket's attempt blocks. */
  wake(ticket: string): string {
    return this.keys.internal(`wake:${this.tag}:${ticket}`);
  }

  /** A departing Java reader deletes the lock unless it finds this key for every other reader. */
  readHold(id: string): string {
    return `${this.keys.prefix}${this.tag}:${id}:rwlock_timeout:1`;
  }
}

import { RedisUnavailableError } from '../core/errors.js';
import { GONE, type Lease } from '../core/holds/lease.js';
import type { Runtime } from '../core/runtime.js';
import { beginWrite, endWrite } from './cache.lua.js';
import { MARKER } from './codec.js';

/** If a write outlasts its mark, its value is merely not cached. */
const MARK_LIFE = 60_000;

/** Takes the place of an entry while the database is written, so that a crash leaves no old value. */
export class WriteMark {
  private readonly marker: string;
  private mayStore = false;

  private constructor(
    private readonly runtime: Runtime,
    private readonly keys: [entry: string, writers: string],
    private readonly holder: string,
  ) {
    this.marker = `${MARKER}write ${runtime.identity.next()}`;
  }

  /** @param lease Of the entry's writers' lock. */
  static async place(runtime: Runtime, entry: string, lease: Lease): Promise<WriteMark> {
    const mark = new WriteMark(runtime, [entry, lease.tenure.key], lease.tenure.id);
    const request = runtime.transport.submit(beginWrite, mark.keys, [mark.holder, mark.marker, MARK_LIFE]);
    if ((await request.reply) === 0) lease.lose(GONE);
    if (lease.lost) throw lease.lost;
    // Another copy could put the mark back after an eviction had voided it.
    mark.mayStore = request.sends === 1;
    return mark;
  }

  /** Replaces the mark with the text, or with nothing if `ttl` is 0. */
  async end(text = '', ttl = 0): Promise<void> {
    try {
      await this.runtime.transport.run(endWrite, this.keys, [
        this.holder,
        this.marker,
        text,
        this.mayStore ? ttl : 0,
      ]);
    } catch (cause) {
      if (!(cause instanceof RedisUnavailableError)) throw cause;
      throw new RedisUnavailableError(
        `The write has run, but the cache could not be told. ${cause.message}`,
        { cause },
      );
    }
  }
}

import { setImmediate as nextTurn } from 'node:timers/promises';
import { now } from '../../core/clock.js';
import { currentScope } from '../../core/holds/scope.js';
import { isValue } from '../codec.js';
import type { Found, Lookup } from '../lookup.js';
import { turnFor } from '../pacing.js';
import type { CacheStore } from '../store.js';
import { splitStamps } from '../tags.js';
import type { Holder } from './holder.js';

/** How long hits may follow each other without a turn of the event loop. */
const MAX_RUN = 1;

let run: { endsAt: number; turn: Promise<void> } | undefined;

/**
 * Await it before decoding a copy. A hit waits for no socket, so a loop of them would otherwise keep the
 * process from confirming and renewing, and hold up every writer.
 */
export function turnForCopy(text: string): Promise<void> | undefined {
  const time = now();
  run ??= { endsAt: time + MAX_RUN, turn: nextTurn().then(() => (run = undefined)) };
  return turnFor(text) ?? (time < run.endsAt ? undefined : run.turn);
}

/** Reads entries from this process's memory, and keeps what it reads from Redis there. */
export class NearLookup {
  constructor(
    private readonly holder: Holder,
    private readonly lookup: Lookup,
    private readonly store: CacheStore,
  ) {}

  /** The value's text, on the same terms as `Lookup` gives it. */
  peek(entry: string, tags: readonly string[]): string | undefined {
    const time = now();
    const copy = this.holder.copiesAt(time)?.get(entry, time);
    if (copy === undefined || !tags.every((tag) => copy.tags.includes(tag))) return undefined;
    const isHidden =
      currentScope() !== undefined && [entry, ...copy.tagKeys].some((key) => this.lookup.isHidden(key));
    return isHidden ? undefined : copy.text;
  }

  async find(entry: string, tags: readonly string[]): Promise<Found> {
    const { holder, lookup, store } = this;
    const askedAt = now();
    const copies = holder.copiesAt(askedAt);
    if (copies === undefined || lookup.isHidden(entry)) return lookup.find(entry, tags);
    const { moment } = copies;
    const reading = holder.read(entry);
    const [found, [stored, ttl]] = await Promise.all([
      lookup.find(
        entry,
        tags,
        reading.then(([text]) => [text]),
      ),
      reading,
    ]);
    const [text] = found;
    if (text === null || !isValue(text)) return found;
    const all = [...(splitStamps(stored!)?.tokens.keys() ?? [])];
    const expiresAt = askedAt + Math.min(ttl < 0 ? Infinity : ttl, holder.settings.maxAge);
    copies.keep(
      entry,
      { text, tags: all, tagKeys: all.map((tag) => store.tagKeyOf(tag)), expiresAt },
      moment,
    );
    return found;
  }

  /** For a text that cannot be decoded. A load will replace it in Redis, and loads announce nothing. */
  forget(entry: string): void {
    this.holder.copiesAt(now())?.forget(entry);
  }
}

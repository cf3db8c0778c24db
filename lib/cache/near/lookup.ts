import { setImmediate as nextTurn } from 'node:timers/promises';
import { now } from '../../core/clock.js';
import { currentScope } from '../../core/holds/scope.js';
import { openByHand } from '../../core/holds/transactions.js';
import { isValue, paceDecoding } from '../codec.js';
import { NO_METADATA, isUsableBy } from '../entry.js';
import type { Found, Lookup, Query } from '../lookup.js';
import type { CacheSettings } from '../settings.js';
import type { CacheStore } from '../store.js';
import type { NearMember } from './member.js';

/** How long hits may follow each other without a turn of the event loop. */
const MAX_RUN = 1;

let run: { endsAt: number; turn: Promise<void> } | undefined;

/**
 * Await it before decoding a copy. A hit waits for no socket, so a loop of them would otherwise keep the
 * process from confirming and renewing, and hold up every writer.
 */
export function paceNearHit(text: string): Promise<void> | undefined {
  const time = now();
  run ??= { endsAt: time + MAX_RUN, turn: nextTurn().then(() => (run = undefined)) };
  return paceDecoding(text) ?? (time < run.endsAt ? undefined : run.turn);
}

/** Reads entries from this process's memory, and keeps what it reads from Redis there. */
export class NearLookup {
  constructor(
    private readonly member: NearMember,
    private readonly lookup: Lookup,
    private readonly store: CacheStore,
    private readonly settings: CacheSettings,
  ) {}

  /** The copy, on the same terms as `Lookup` gives an entry. */
  peek({ entry, tags, caller }: Query): (Found & { text: string }) | undefined {
    const time = now();
    const copy = this.member.copiesAt(time)?.get(entry, time);
    if (copy === undefined || !tags.every((tag) => copy.tags.includes(tag))) return undefined;
    if (!isUsableBy(copy.metadata, this.settings.version, caller)) return undefined;
    const mayBeInTransaction = currentScope() !== undefined || openByHand.size > 0;
    const isHidden = mayBeInTransaction && [entry, ...copy.tagKeys].some((key) => this.lookup.isHidden(key));
    return isHidden ? undefined : copy;
  }

  async find(query: Query): Promise<Found> {
    const { member, lookup, store, settings } = this;
    const askedAt = now();
    const copies = member.copiesAt(askedAt);
    if (copies === undefined || lookup.isHidden(query.entry)) return lookup.find(query);
    const { lastInvalidation } = copies;
    const reading = store.readTimed(query.entry);
    const [found, [, life]] = await Promise.all([lookup.find(query, reading), reading]);
    const { text, parsed, left = life < 0 ? Infinity : life } = found;
    if (text === null || !isValue(text)) return found;
    const metadata = parsed?.metadata ?? NO_METADATA;
    const tags = parsed?.tokens.map(([tag]) => tag) ?? [];
    // A copy ends when the entry is due for a refresh, which only a read from Redis starts.
    const expiresAt = askedAt + Math.min(left - settings.refreshTimeOf(metadata), member.settings.maxAge);
    const tagKeys = tags.map((tag) => store.tagKeyOf(tag));
    copies.keep(query.entry, { text, metadata, stored: null, tags, tagKeys, expiresAt }, lastInvalidation);
    return found;
  }

  /** For a text that cannot be decoded. A load will replace it in Redis, and loads announce nothing. */
  forget(entry: string): void {
    this.member.copiesAt(now())?.forget(entry);
  }
}

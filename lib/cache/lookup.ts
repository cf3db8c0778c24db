import type { Holds } from '../core/holds/holds.js';
import { currentScope } from '../core/holds/scope.js';
import { transactionsIn } from '../core/holds/transactions.js';
import { type Caller, type ParsedEntry, hasHeader, parseEntry, isUsableBy } from './entry.js';
import type { CacheSettings } from './settings.js';
import type { CacheStore, Reading } from './store.js';
import type { CacheKey } from './tags.js';
import { hasWritten, isPending } from './transaction-writes.js';

/** The parts of one cache. */
export interface CacheParts<T = unknown> {
  readonly name: string;
  readonly holds: Holds;
  readonly store: CacheStore;
  readonly lookup: Lookup;
  readonly settings: CacheSettings<T>;
}

/** What one call asks of one entry. */
export interface Query {
  readonly key: CacheKey;
  /** The key in the store. */
  readonly entry: string;
  readonly tags: readonly string[];
  readonly caller: Caller | undefined;
  /** Whether a decorated call's arguments still make this key. Its caller may change them before the load. */
  readonly hasSameKey?: () => boolean;
}

export interface Found {
  /** The value's text, if the entry is valid for this query and has not expired. */
  readonly text: string | null;
  /** The raw text under the key: a value, a marker or null. */
  readonly stored: string | null;
  /** Set if the entry has a header and is valid for this query, even if it has expired. */
  readonly parsed?: ParsedEntry;
  /** The time until it expires, if that was read. */
  readonly left?: number;
}

type CurrentTokens = ReadonlyMap<string, string | null>;

export const NOT_FOUND: Found = { text: null, stored: null };
const NO_TOKENS: CurrentTokens = new Map();

/** Reads entries, and checks their metadata, tags and age. */
export class Lookup {
  constructor(
    private readonly holds: Holds,
    private readonly store: CacheStore,
    private readonly settings: CacheSettings,
  ) {}

  /** The caller's tags are read beside the entry. Only others that the entry names cost a second trip. */
  find(query: Query, reading = this.read(query.entry, this.settings.isTimed)): Promise<Found> {
    if (query.tags.length === 0) return reading.then((found) => this.check(query, found));
    return Promise.all([reading, this.tokensOf(query.tags)]).then(([found, tokens]) =>
      this.check(query, found, tokens),
    );
  }

  /** An entry that lacks one of the caller's tags does not count: evicting that tag would have missed it. */
  check(query: Query, [stored, life]: Reading, known = NO_TOKENS): Found | Promise<Found> {
    const { tags, caller } = query;
    const { version } = this.settings;
    if (stored === null) return NOT_FOUND;
    if (!hasHeader(stored))
      return { text: tags.length === 0 && version === undefined ? stored : null, stored };

    const miss = { text: null, stored };
    const parsed = parseEntry(stored);
    if (parsed === undefined || !isUsableBy(parsed.metadata, version, caller)) return miss;
    const { metadata, tokens, text } = parsed;
    if (metadata.grace !== undefined && life === undefined)
      return this.find(query, this.read(query.entry, true));
    const left = life === undefined || life < 0 ? Infinity : life - (metadata.grace ?? 0);
    const found = { text: left > 0 ? text : null, stored, parsed, left };
    if (tokens.length === 0) return tags.length === 0 ? found : miss;

    const names = new Set(tokens.map(([tag]) => tag));
    if (!tags.every((tag) => names.has(tag))) return miss;
    return this.tokensOf([...names].filter((tag) => !known.has(tag))).then((others) =>
      tokens.every(([tag, token]) => token === (known.get(tag) ?? others.get(tag))) ? found : miss,
    );
  }

  /** Whether a transaction that the caller is in, or may be in, has written the entry or tag. */
  isHidden(key: string): boolean {
    const { holds, store } = this;
    if (isPending(holds, key) || isPending(holds, store.everything)) return true;
    const scope = currentScope();
    return scope !== undefined && hasWritten(transactionsIn(scope), holds, store, key);
  }

  private async tokensOf(tags: readonly string[]): Promise<CurrentTokens> {
    const tokens = await Promise.all(tags.map((tag) => this.read(this.store.tagKeyOf(tag), false)));
    return new Map(tags.map((tag, index) => [tag, tokens[index]![0]]));
  }

  private read(key: string, isTimed: boolean): Promise<Reading> {
    if (this.isHidden(key)) return Promise.resolve([null]);
    return isTimed ? this.store.readTimed(key) : this.store.read(key);
  }
}

import type { Holds } from '../core/holds/holds.js';
import { currentScope, unitsIn } from '../core/holds/scope.js';
import type { CacheStore } from './store.js';
import { isTagged, splitStamps } from './tags.js';
import { hasWritten } from './unit-writes.js';

/** The value's text if the entry counts, and otherwise whatever is stored in its place. */
export type Found = readonly [text: string | null, unusable?: string];

const NOTHING: [null] = [null];

/** Reads entries, and checks their tags. */
export class Lookup {
  constructor(
    private readonly holds: Holds,
    private readonly store: CacheStore,
  ) {}

  /** The caller's tags are read beside the entry. Only others that the entry names cost a second trip. */
  find(entry: string, tags: readonly string[], reading = this.read(entry)): Promise<Found> {
    if (tags.length === 0) {
      return reading.then((found) =>
        found[0] !== null && isTagged(found[0]) ? this.check(found[0], tags) : found,
      );
    }
    return Promise.all([reading, this.tokensOf(tags)]).then(([[stored], tokens]) =>
      stored === null ? NOTHING : this.check(stored, tags, tokens),
    );
  }

  /** An entry that lacks one of the caller's tags does not count: evicting that tag would have missed it. */
  async check(
    stored: string,
    tags: readonly string[],
    known = new Map<string, string | null>(),
  ): Promise<Found> {
    if (tags.length === 0 && !isTagged(stored)) return [stored];
    const entry = splitStamps(stored);
    if (entry === undefined || !tags.every((tag) => entry.tokens.has(tag))) return [null, stored];
    const others = await this.tokensOf([...entry.tokens.keys()].filter((tag) => !known.has(tag)));
    const isCurrent = [...entry.tokens].every(
      ([tag, token]) => token === (known.get(tag) ?? others.get(tag)),
    );
    return isCurrent ? [entry.text] : [null, stored];
  }

  /** Whether the running unit of work has written the entry or tag. */
  isHidden(key: string): boolean {
    const scope = currentScope();
    return scope !== undefined && hasWritten(unitsIn(scope), this.holds, this.store, key);
  }

  private async tokensOf(tags: readonly string[]): Promise<Map<string, string | null>> {
    const tokens = await Promise.all(tags.map((tag) => this.read(this.store.tagKeyOf(tag))));
    return new Map(tags.map((tag, index) => [tag, tokens[index]![0]]));
  }

  private read(key: string): Promise<[text: string | null]> {
    return this.isHidden(key) ? Promise.resolve(NOTHING) : this.store.read(key);
  }
}

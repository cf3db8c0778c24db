const MIN_TURNOVER = 64;

/**
 * A Map for entries that come and go all the time. In V8 a Map's outgrown storage points to its successor,
 * so once that is in the old generation, every later entry is promoted too. A fresh copy ends that chain.
 */
export class Table<Key, Value> {
  private entries = new Map<Key, Value>();
  private deletions = 0;

  get size(): number {
    return this.entries.size;
  }

  get(key: Key): Value | undefined {
    return this.entries.get(key);
  }

  set(key: Key, value: Value): void {
    this.entries.set(key, value);
  }

  delete(key: Key): void {
    this.entries.delete(key);
    if (++this.deletions < MIN_TURNOVER + this.size) return;
    this.deletions = 0;
    this.entries = new Map(this.entries);
  }

  /** Goes through the values that it has now, whatever changes meanwhile. */
  [Symbol.iterator](): Iterator<Value> {
    return [...this.entries.values()].values();
  }
}

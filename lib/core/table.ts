const MIN_TURNOVER = 64;

/**
 * A Map for entries that come and go all the time, which V8 makes costly in two ways. A Map that is emptied gets new
 * storage, so an entry that finds the table empty is kept beside the Map. And outgrown storage points to its successor,
 * so once that is in the old generation, every later entry is promoted too. A fresh copy ends that chain.
 */
export class Table<Key, Value extends object> {
  private firstKey: Key | undefined;
  private first: Value | undefined;
  private others = new Map<Key, Value>();
  private deletions = 0;

  get size(): number {
    return this.others.size + (this.first ? 1 : 0);
  }

  get(key: Key): Value | undefined {
    if (this.isFirst(key)) return this.first;
    return this.others.size === 0 ? undefined : this.others.get(key);
  }

  set(key: Key, value: Value): void {
    if (this.size > 0 && !this.isFirst(key)) return void this.others.set(key, value);
    this.firstKey = key;
    this.first = value;
  }

  delete(key: Key): void {
    if (this.isFirst(key)) return (this.firstKey = this.first = undefined);
    this.others.delete(key);
    if (++this.deletions < MIN_TURNOVER + this.size) return;
    this.deletions = 0;
    this.others = new Map(this.others);
  }

  /** Goes through the values that it has now, oldest first, whatever changes meanwhile. */
  [Symbol.iterator](): Iterator<Value> {
    return [...(this.first ? [this.first] : []), ...this.others.values()].values();
  }

  private isFirst(key: Key): boolean {
    return this.first !== undefined && key === this.firstKey;
  }
}

import { AsyncLocalStorage } from 'node:async_hooks';
import { staleValues } from './failures.js';
import { type Fill, readerKindOf, keepOrReplace } from './fill.js';
import { type FillWaiter, Follow, type Lead } from './fill-waiter.js';
import type { CacheParts, Found, Query } from './lookup.js';
import { NOTHING, pack, type Packed, type Storable } from './pack.js';
import type { EntryReport } from './report.js';
import type { LockableFill } from './store.js';
import { isInTransaction, isWriting, watchLoad } from './transaction-writes.js';

/** An entry that a call has to load, and what it found in its place. */
export interface Miss {
  readonly query: Query;
  readonly found: Found;
  readonly report: EntryReport;
}

export type Load = Miss & Lead;

/** The user's function, for one key or many. */
export interface Loader<T> {
  load(queries: readonly Query[]): unknown;
  /** One for each query. Throws if the result has the wrong form. */
  valuesIn(result: unknown, queries: readonly Query[]): T[];
}

/** The fills that the running call chain is loading for, by entry. A loader that reads its own key must not wait for itself. */
const loading = new AsyncLocalStorage<readonly ReadonlyMap<string, Fill>[]>();

/**
 * Whether to load without waiting or storing: inside the same key's loader, which would wait for itself; during
 * shutdown; and inside a write or a transaction, whose load may see uncommitted rows or an old snapshot.
 */
export function mustLoadAlone({ holds, store }: CacheParts, { entry, tags }: Query): boolean {
  return (
    loading.getStore()?.some((fills) => fills.get(entry)?.isOpen) ||
    isInTransaction() ||
    holds.isShuttingDown ||
    isWriting(holds, store, [entry, store.everything, ...tags.map((tag) => store.tagKeyOf(tag))])
  );
}

export function fillFor(
  { store, settings }: CacheParts,
  { query, found }: Miss,
  takesOver: LockableFill['takesOver'],
): LockableFill {
  const readerKind = readerKindOf(query, settings);
  // Readers with other tags cannot use each other's entries either.
  const queue = [query.entry, ...query.tags.map((tag) => store.tagKeyOf(tag)), readerKind].join('');
  return Object.assign(store.fill(query.entry, queue), keepOrReplace(found, settings), {
    readerKind,
    takesOver,
  });
}

/** Calls the loader once, stores what may be stored, and passes the results to the readers that wait for them. */
export async function runLoads<T>(
  cache: CacheParts<T>,
  loads: readonly Load[],
  loader: Loader<T>,
  { isRefresh } = { isRefresh: false },
): Promise<T[]> {
  const queries = loads.map(({ query }) => query);
  let result: unknown;
  let isPrivate = queries.some(hasKeyChanged);
  try {
    result = await whileLoading(loads, () =>
      watchLoad(
        () => loader.load(queries),
        () => (isPrivate = true),
      ),
    );
  } catch (error) {
    await Promise.all(
      loads.map((load) => (isPrivate ? endPrivately(cache, load) : endWithError(cache, load, error))),
    );
    const stale = !isRefresh && (await staleValues(cache, queries, error));
    if (stale) return stale;
    throw error;
  }
  // A refresh's caller has moved on and may have changed the arguments. In other loads only the method can have.
  isPrivate ||= isRefresh && queries.some(hasKeyChanged);
  let packed: Packed<T>[];
  try {
    const values = loader.valuesIn(result, queries);
    packed = loads.map(({ query, fill }, index) => pack(cache, query, values[index]!, fill?.tokens ?? []));
  } catch (error) {
    await Promise.all(loads.map((load) => endWithValue(cache, load, NOTHING)));
    throw error;
  }
  await Promise.all(
    loads.map((load, index) =>
      isPrivate ? endPrivately(cache, load) : endWithValue(cache, load, packed[index]!),
    ),
  );
  return packed.map(({ value }) => value);
}

/** Whether a load would now be that of another key, as after `filter.page++`. */
export function hasKeyChanged({ hasSameKey }: Query): boolean {
  try {
    return hasSameKey?.() === false;
  } catch {
    return true;
  }
}

function whileLoading(loads: readonly Load[], load: () => unknown): unknown {
  const fills = new Map<string, Fill>();
  for (const { query, fill } of loads) if (fill) fills.set(query.entry, fill);
  if (fills.size === 0) return load();
  const outer = (loading.getStore() ?? []).filter((each) => each.values().next().value!.isOpen);
  return loading.run([...outer, fills], load);
}

async function endWithError(cache: CacheParts, { fill, share }: Load, error: unknown): Promise<void> {
  const failed = (fill?.end() ?? Promise.resolve()).then(() => ({ error }));
  // Readers that arrived after the load began cannot use its value, but they do learn of its failure.
  const follow = new Follow(failed);
  for (const waiter of waitingFor(cache, fill)) {
    waiter.waits.fills.clear();
    waiter.queue.refuse(waiter, follow);
  }
  share(await failed);
}

/** Neither stores nor shares the outcome: the load ran in a hand-driven transaction, or its key has changed. */
async function endPrivately(cache: CacheParts, { fill, share }: Load): Promise<void> {
  for (const waiter of waitingFor(cache, fill)) waiter.loadsAlone = true;
  await fill?.end();
  share('alone');
}

async function endWithValue(cache: CacheParts, load: Load, packed: Storable): Promise<void> {
  const { text, ttl } = packed;
  // Those who waited for a value that is not cached must not now wait for each other.
  if (ttl === 0) for (const waiter of waitingFor(cache, load.fill)) waiter.loadsAlone = true;
  const isStored = (await load.fill?.end(packed)) ?? false;
  if (ttl > 0) load.report.storeAttempted(isStored, ttl);
  load.share(text === undefined ? 'alone' : { text });
}

/** This client's readers who came after the load had begun. */
function waitingFor({ holds }: CacheParts, fill: Fill | undefined): FillWaiter[] {
  return ((fill && holds.queues.find(fill.lockable.queue)?.back()) ?? []) as FillWaiter[];
}

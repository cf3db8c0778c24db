import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate } from 'node:timers';
import { Alarm, ignore, now } from '../core/clock.js';
import { messageOf, quote } from '../core/errors.js';
import type { Holds } from '../core/holds/holds.js';
import { currentScope, runInScope } from '../core/holds/scope.js';
import { openByHand, transactionsIn } from '../core/holds/transactions.js';
import { Fill, tryFills } from './fill.js';
import { fillFor, hasKeyChanged, type Loader, type Miss, runLoads } from './loads.js';
import type { CacheParts } from './lookup.js';

/** After an attempt to refresh an entry, a client waits half the entry's remaining time, within these bounds. */
const PAUSE = { shortest: 100, longest: 5000 };

/** The ids of the entries that a client is refreshing, or has just tried to. */
const tried = new WeakMap<Holds, Set<string>>();

const idOf = ({ found }: Miss): string => found.parsed!.metadata.id!;

/**
 * Loads entries that are about to expire, in the background. The loader keeps the caller's context, which may
 * name its tenant. That context may also carry a transaction, so the load starts only after that has ended.
 * Nothing tells whether the caller is in a hand-driven one, so it waits for all of those that are open.
 */
export function refresh<T>(cache: CacheParts<T>, hits: readonly Miss[], loader: Loader<T>): void {
  const { holds, name } = cache;
  const start = (): void => {
    runInScope(undefined, () => refreshUntried(cache, hits, loader)).catch((error: unknown) => {
      if (holds.isShuttingDown) return;
      const message = `A refresh in the cache ${quote(name)} failed. ${messageOf(error)}`;
      holds.log.warn(`refresh ${name}`, message, 10_000);
    });
  };
  const open = new Set([...transactionsIn(currentScope()), ...openByHand]);
  if (open.size === 0) return start();
  const later = AsyncLocalStorage.bind(start);
  const id = `refresh ${hits.map(idOf).join()}`;
  for (const transaction of open) {
    transaction.atEnd(holds, id, () => {
      open.delete(transaction);
      if (open.size === 0) setImmediate(later);
    });
  }
}

async function refreshUntried<T>(
  cache: CacheParts<T>,
  hits: readonly Miss[],
  loader: Loader<T>,
): Promise<void> {
  const { holds } = cache;
  const ids = tried.get(holds) ?? new Set();
  const untried = hits.filter((hit) => !ids.has(idOf(hit)));
  if (untried.length === 0 || holds.isShuttingDown) return;
  const mine = untried.map(idOf);
  for (const id of mine) ids.add(id);
  tried.set(holds, ids);
  try {
    await load(cache, untried, loader);
  } finally {
    const pause = Math.min(Math.max(untried[0]!.found.left! / 2, PAUSE.shortest), PAUSE.longest);
    new Alarm(now() + pause, () => mine.forEach((id) => ids.delete(id)), false);
  }
}

async function load<T>(cache: CacheParts<T>, hits: readonly Miss[], loader: Loader<T>): Promise<void> {
  const { holds } = cache;
  const lockables = hits.map((hit) =>
    Object.assign(fillFor(cache, hit, 'never'), { kept: idOf(hit), unusable: undefined }),
  );
  const answers = await tryFills(cache, lockables, hits[0]!.query.tags);
  const loads = hits.flatMap((hit, index) => {
    const fill = answers[index];
    return fill instanceof Fill ? [{ ...hit, fill, share: ignore }] : [];
  });
  // Nobody waits for these loads, so a shutdown must not wait for their leases.
  const stop = (): void => loads.forEach(({ fill }) => void fill.end());
  if (loads.length === 0 || holds.isShuttingDown || loads.some(({ query }) => hasKeyChanged(query)))
    return stop();
  holds.onShutdown.add(stop);
  try {
    await runLoads(cache, loads, loader, { isRefresh: true });
    for (const { report } of loads) report.refreshed();
  } catch (error) {
    for (const { report } of loads) report.refreshed({ error });
    throw error;
  } finally {
    holds.onShutdown.delete(stop);
  }
}

import { types } from 'node:util';
import { ignore } from '../core/clock.js';
import { invalid } from '../core/arguments.js';
import type { Busy } from '../core/waiting/call.js';
import { MISS, paceDecoding } from './codec.js';
import { Fill, tryFills } from './fill.js';
import { ALONE, type NextStep } from './fill-waiter.js';
import { fillFor, type Loader, type Miss, mustLoadAlone } from './loads.js';
import type { CacheParts, Found } from './lookup.js';
import { FILLING, isWriteOrOtherLoad, type LockableFill, WRITING } from './store.js';
import type { CacheKey } from './tags.js';
import { waitForLoad } from './wait-for-load.js';

export const MAX_BATCH_KEYS = 10_000;
/** Two batches that began together need one wait to settle who loads which key, and one for the other's load. */
const MAX_WAITS = 2;

export function batchLoader<K extends CacheKey, T>(load: (missing: K[]) => unknown): Loader<T> {
  return {
    load: (queries) => load(queries.map(({ key }) => key as K)),
    valuesIn(result, queries) {
      if (!types.isMap(result)) throw invalid("The loader's result", 'a Map from key to value', result);
      // A database may answer '7' for 7, and to a cache they are one key.
      const byText = new Map([...result].map(([key, value]) => [String(key), value]));
      return queries.map(({ key }) => byText.get(String(key)) as T);
    },
  };
}

/**
 * Finds out which of a batch's misses it must load. It waits for another's load only while it has no fill of
 * a later entry, so no batches wait for each other in a circle.
 */
export class BatchFills<T> {
  /** A miss that has none is loaded and not stored. */
  readonly steps = new Map<Miss, NextStep<T>>();
  private readonly lastFound = new Map<Miss, Found>();

  constructor(private readonly cache: CacheParts<T>) {}

  /** If it rejects, it has released every fill that it took. */
  async take(misses: readonly Miss[]): Promise<void> {
    const { cache, steps } = this;
    const sorted = misses
      .filter(({ query }) => !mustLoadAlone(cache, query))
      .sort((a, b) => (a.query.entry < b.query.entry ? -1 : 1));
    try {
      for (let waits = 0; ; waits++) {
        await this.tryAll(sorted.filter((miss) => !steps.has(miss)));
        const busy = sorted.findIndex((miss) => !steps.has(miss));
        if (busy < 0 || waits === MAX_WAITS) return;
        await this.releaseFills(sorted.slice(busy));
        const step = await waitForLoad(cache, sorted[busy]!);
        steps.set(sorted[busy]!, 'error' in step ? ALONE : step);
      }
    } catch (error) {
      void this.releaseFills(sorted);
      throw error;
    }
  }

  /** Gives each miss a step, unless it has to be asked for again, as when another caller is loading it. */
  private async tryAll(misses: readonly Miss[]): Promise<void> {
    if (misses.length === 0) return;
    const lockables = misses.map((miss) =>
      fillFor(this.cache, { ...miss, found: this.lastFound.get(miss) ?? miss.found }, 'when due'),
    );
    const answers = await tryFills(this.cache, lockables, misses[0]!.query.tags);
    await Promise.all(
      misses.map((miss, index) => this.recordAnswer(miss, lockables[index]!, answers[index]!)),
    );
  }

  private async recordAnswer(miss: Miss, { readerKind }: LockableFill, answer: Fill | Busy): Promise<void> {
    const { steps, cache } = this;
    if (answer instanceof Fill) return void steps.set(miss, { fill: answer, share: ignore });
    const stored = answer.holder ?? WRITING;
    if (isWriteOrOtherLoad(stored, readerKind)) return void steps.set(miss, ALONE);
    if (stored.startsWith(FILLING)) return;
    const found = await cache.lookup.check(miss.query, [stored, answer.retryIn]);
    await paceDecoding(found.text);
    const hit = cache.settings.values.decode(found.text);
    if (hit === MISS) this.lastFound.set(miss, found);
    else steps.set(miss, { hit });
  }

  private async releaseFills(misses: readonly Miss[]): Promise<void> {
    const ends = misses.map(async (miss) => {
      const step = this.steps.get(miss);
      if (step === undefined || 'hit' in step || step === ALONE) return;
      this.steps.delete(miss);
      step.share('dropped');
      await step.fill?.end();
    });
    await Promise.all(ends);
  }
}

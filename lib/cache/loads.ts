import { AsyncLocalStorage } from 'node:async_hooks';
import { addAbortListener } from 'node:events';
import { now, settleWithin } from '../core/clock.js';
import { startCall } from '../core/holds/scope.js';
import { Busy } from '../core/waiting/answers.js';
import type { Call } from '../core/waiting/call.js';
import { type Encoded, MISS } from './codec.js';
import type { Fill } from './fill.js';
import {
  ALONE,
  type CacheParts,
  FillWaiter,
  Follow,
  type Lead,
  type Result,
  type Step,
} from './fill-waiter.js';
import { turnFor } from './pacing.js';
import type { EntryReport } from './report.js';
import { isInUnit, isWriting } from './unit-writes.js';

/** The fills that the running call chain is loading for. A loader that reads its own key must not wait for itself. */
const loading = new AsyncLocalStorage<readonly Fill[]>();

/** Undefined if the result takes longer than the call's `waitTime`. As in a line, it ends when the caller has gone. */
async function follow(step: Follow, { waitTime, callerGone }: Call): Promise<Result | undefined> {
  let result: Result | undefined;
  let listener: Disposable | undefined;
  const ended = new Promise((resolve) => {
    void step.result.then((shared) => resolve((result = shared)));
    listener = callerGone && addAbortListener(callerGone, resolve);
  });
  await settleWithin(waitTime, ended);
  listener?.[Symbol.dispose]();
  if (result === undefined) callerGone?.throwIfAborted();
  return result;
}

/** What a reader does after a miss: wait for another's load, or run its own. */
export class Loads<T> {
  constructor(private readonly cache: CacheParts<T>) {}

  /** @param unusable What the reader found in the entry's place. */
  async awaitTurn(
    entry: string,
    tags: readonly string[],
    unusable: string | undefined,
    report: EntryReport,
  ): Promise<Step<T>> {
    const { holds, store, settings } = this.cache;
    // Readers with other tags cannot use each other's entries.
    const line = [entry, ...tags.map((tag) => store.tagKeyOf(tag))].join('');
    let call = this.startCall(entry, report);
    let takesOver = false;
    while (!this.mustLoadAlone(entry, tags)) {
      const resource = Object.assign(store.fill(entry, line), { unusable, takesOver });
      const step = await holds.lines.wait(line, new FillWaiter(call, this.cache, resource, tags));
      if (!(step instanceof Follow)) return step instanceof Busy ? ALONE : step;

      report.onWait?.();
      const result = await follow(step, call);
      if (typeof result === 'object') {
        await turnFor(result.text);
        const hit = settings.values.decode(result.text);
        if (hit !== MISS) return { hit };
      }
      if (result === undefined && !takesOver) [call, takesOver] = [this.startCall(entry, report), true];
      else if (result === 'alone' || now() >= call.deadline) break;
    }
    return ALONE;
  }

  async run<V extends T>(
    { fill, share }: Lead,
    load: () => V | Promise<V>,
    encode: (value: V) => Encoded<T>,
    report: EntryReport,
  ): Promise<T> {
    const { holds, settings } = this.cache;
    let encoded: Encoded<T>;
    try {
      const fills = (loading.getStore() ?? []).filter(({ isOpen }) => isOpen);
      encoded = encode(await (fill === undefined ? load() : loading.run([...fills, fill], load)));
    } catch (error) {
      await fill?.end();
      share('failed');
      throw error;
    }
    const { text, value } = encoded;
    const ttl = text === undefined ? 0 : settings.ttlOf(value);
    // Those who waited for a value that is not cached must not now wait for each other.
    if (fill && ttl === 0) {
      for (const waiter of holds.lines.find(fill.resource.line)?.back() ?? [])
        (waiter as FillWaiter<T>).loadsAlone = true;
    }
    const isStored = (await fill?.end(text, ttl)) ?? false;
    if (ttl > 0) report.offered(isStored, ttl);
    share(text === undefined ? 'alone' : { text });
    return value;
  }

  private startCall(entry: string, { onWait }: EntryReport): Call {
    const { holds, settings } = this.cache;
    return Object.assign(startCall(holds.lines, 'lock', entry, {}, settings.waitTime), {
      silent: true,
      onWait,
    });
  }

  /**
   * When waiting would mean waiting for oneself, or the client is about to close. Also inside a write or
   * a unit of work, whose load may see uncommitted rows or an old snapshot.
   */
  private mustLoadAlone(entry: string, tags: readonly string[]): boolean {
    const { holds, store } = this.cache;
    return (
      loading.getStore()?.some((fill) => fill.resource.key === entry && fill.isOpen) ||
      isInUnit() ||
      holds.isShuttingDown ||
      isWriting(holds, store, [entry, store.everything, ...tags.map((tag) => store.tagKeyOf(tag))])
    );
  }
}

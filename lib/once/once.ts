import { VALUE_OPTIONS, type ValueOptions, Values } from '../cache/codec.js';
import { CALLER } from '../cache/tags.js';
import {
  checkFunction,
  checkName,
  checkOptions,
  type Duration,
  toLifetime,
  toTimeLimit,
} from '../core/arguments.js';
import { now } from '../core/clock.js';
import { InvalidArgumentError, LockNotAcquiredError, naming } from '../core/errors.js';
import { Acquisition } from '../core/holds/acquisition.js';
import type { ActiveHold, Hold } from '../core/holds/hold.js';
import type { Holds } from '../core/holds/holds.js';
import type { Lockable } from '../core/holds/lockable.js';
import { currentScope, findHeldName } from '../core/holds/scope.js';
import { DEFAULT_REQUEST_WAIT } from '../options.js';
import { type Call, WAIT_OPTIONS, type WaitOptions } from '../core/waiting/call.js';
import { KeyLock } from './key-lock.js';
import { Results } from './results.js';
import { ANY_CALLER, type RecordStore } from './store.js';

export interface OnceOptions<T = unknown> extends ValueOptions<T> {
  /** How long a run is remembered. */
  ttl: Duration;
  /** How long a duplicate waits for a run that is under way. Default: the client's, else 60 s. */
  waitTime?: Duration;
}

/** Runs work once for each key, over all processes. */
export interface OnceRunner<T = unknown> {
  readonly name: string;
  /** Runs `fn`, unless it has already succeeded for this key. A duplicate gets its result, or `ResultUnavailableError`. */
  run<V extends T>(
    key: string | number,
    fn: (hold: Hold) => V | PromiseLike<V>,
    options?: WaitOptions,
  ): Promise<V>;
  /** Lets the work for this key run again. Resolves to whether it had run. */
  forget(key: string | number): Promise<boolean>;
}

export const ONCE_OPTIONS = ['ttl', 'waitTime', ...VALUE_OPTIONS] as const;

/** Ends a duplicate call's wait with the record that another call has read. */
class Recorded {
  constructor(readonly text: string) {}
}

/** The caller of each call that waits. Others may wait for the same lock, and want another record. */
const callers = new WeakMap<Call, string>();

export class OnceSettings<T> {
  readonly ttl: number;
  readonly waitTime: number | undefined;
  readonly values: Values<T>;

  /** @param writer The method or name whose results these are. */
  constructor(options: OnceOptions<T>, writer: string) {
    checkOptions(options, ONCE_OPTIONS, 'The configuration of getOnce()');
    this.ttl = toLifetime(options.ttl, 'ttl');
    this.waitTime = options.waitTime === undefined ? undefined : toTimeLimit(options.waitTime, 'waitTime');
    this.values = new Values(options, `once ${writer}`);
  }
}

export class RecordedOnce<T> implements OnceRunner<T> {
  readonly #settings: OnceSettings<T>;
  readonly #results: Results<T>;
  readonly #holds: Holds;
  readonly #open: (entry: string, caller: string) => [Lockable, RecordStore];

  constructor(
    readonly name: string,
    settings: OnceSettings<T>,
    holds: Holds,
    open: (entry: string, caller: string) => [lock: Lockable, record: RecordStore],
  ) {
    this.#settings = settings;
    this.#results = new Results(name, settings.values, holds.log);
    this.#holds = holds;
    this.#open = open;
  }

  async run<V extends T>(
    key: string | number,
    fn: (hold: Hold) => V | PromiseLike<V>,
    options: WaitOptions & { [CALLER]?: string } = {},
  ): Promise<V> {
    checkFunction(fn, 'The second argument of run()');
    checkOptions(options, WAIT_OPTIONS, 'The options of run()');
    const holds = this.#holds;
    const caller = options[CALLER] ?? ANY_CALLER;
    const [plainLock, record] = this.#find(key, caller);
    const waitTime = this.#settings.waitTime ?? holds.queues.waitTime ?? DEFAULT_REQUEST_WAIT;
    const call = new Acquisition(holds, [new KeyLock(holds, plainLock)], options, waitTime);
    callers.set(call, caller);

    const decode = (text: string): Promise<V> => this.#results.decode(text, key) as Promise<V>;

    const [earlier] = await record.read();
    if (earlier !== null) return decode(earlier);

    const guarded = async (hold: ActiveHold): Promise<V> => {
      const keyLock = hold.heldNames[0]!.lease.lockable as KeyLock;
      const recording = keyLock.recordingOf(caller, record);
      const same = keyLock.sharingWith(caller);
      if (same.some(({ isRunning }) => isRunning)) {
        throw new InvalidArgumentError(
          ...naming`The work for the key ${String(key)} has called for that same key, and would wait for itself. Give the inner call another key.`,
        );
      }
      const text =
        same.find(({ result }) => result)?.result!.text ??
        (await this.#readForWaiters(keyLock, record, caller));
      if (text !== null) return decode(text);
      // Unlike a lock's own body, this one starts a round trip after the grant.
      if (hold.loss) throw hold.loss;
      const { value } = await recording.run(this.#settings.ttl, async () =>
        this.#results.encode(await fn(hold)),
      );
      return value as V;
    };

    let refusal: Error | undefined;
    const refuse = (): Error =>
      (refusal = new LockNotAcquiredError(
        ...naming`The work ${this.name} for the key ${String(key)} was still running after ${call.waitTime} ms. Retry later, or raise waitTime.`,
      ));
    try {
      return await call.run((hold) => guarded(hold as ActiveHold), refuse);
    } catch (error) {
      if (error instanceof Recorded) return decode(error.text);
      // The lock may have been held only by other duplicates that were reading the result, so check for a record.
      const [text] = refusal !== undefined ? await record.read() : [null];
      if (text === null) throw error;
      return decode(text);
    }
  }

  async forget(key: string | number): Promise<boolean> {
    const [plainLock, record] = this.#find(key, ANY_CALLER);
    const keyLock = findHeldName(currentScope(), this.#holds, plainLock.key)?.lease.lockable as
      KeyLock | undefined;
    const recordings = keyLock?.sharingWith(ANY_CALLER) ?? [];
    const hasRunInTransaction = recordings.some(({ result }) => result !== undefined);
    for (const recording of recordings) recording.result = undefined;
    return (await record.delete()) || hasRunInTransaction;
  }

  #find(key: string | number, caller: string): [Lockable, RecordStore] {
    const text = checkName(Number.isFinite(key) ? String(key) : key, 'The key');
    return this.#open(`${encodeURIComponent(this.name)}:${text}`, caller);
  }

  /**
   * Reads the record under the lock, and passes it to the duplicates who would each take the lock only to read it.
   * Those who arrive during the read stay in the wait queue, since the key may have been forgotten before they came.
   */
  async #readForWaiters(lock: Lockable, record: RecordStore, caller: string): Promise<string | null> {
    const queue = this.#holds.queues.find(lock.queue);
    const askedAt = now();
    const [text] = await record.readUnderLock();
    if (text !== null)
      queue?.failWhere(
        (call) => call.startedAt <= askedAt && callers.get(call) === caller,
        new Recorded(text),
      );
    return text;
  }
}

import { setTimeout as sleep } from 'node:timers/promises';
import { checkFunction } from '../../core/arguments.js';
import { ignore } from '../../core/clock.js';
import {
  ClientClosedError,
  InvalidArgumentError,
  LockLostError,
  messageOf,
  naming,
  quote,
} from '../../core/errors.js';
import { Acquisition } from '../../core/holds/acquisition.js';
import type { ActiveHold, Hold } from '../../core/holds/hold.js';
import type { Holds } from '../../core/holds/holds.js';
import type { Lockable } from '../../core/holds/lockable.js';
import { currentScope, type Owner, ownersIn, runInScope } from '../../core/holds/scope.js';
import { onAbort } from '../../core/waiting/abort.js';
import { Busy } from '../../core/waiting/call.js';

/** One candidate. Among all that share a name, at most one leads. */
export interface LeaderElection {
  readonly name: string;
  /** Reads the clock, so it turns false before anyone else can lead. */
  readonly isLeader: boolean;
  /**
   * Campaigns until `stop()`. `onElected` runs each time this candidate wins, and `hold.signal`
   * aborts when that term ends. Resolves after the first attempt, won or not. It rejects only if the
   * campaign cannot begin: it is under way already, in this or another candidate of the client, or the client is closed.
   */
  start(onElected: (hold: Hold) => unknown): Promise<void>;
  /** Stops campaigning and, if it leads, hands over as soon as its jobs have ended. */
  stop(): Promise<void>;
  /** Runs the job if this candidate leads, and else resolves to undefined. A handover waits for it. */
  runIfLeader<T>(job: (hold: Hold) => T): Promise<Awaited<T> | undefined>;
}

const RETRY_DELAY = 500;
/** Keeps a candidate's days of waiting out of the figures for ordinary locks. */
const LABEL = 'leader-election';

/** For each client, the names that it campaigns for. Each error's stack says where that campaign was started. */
const campaigns = new WeakMap<Holds, Map<string, Error>>();

function campaignsOf(holds: Holds): Map<string, Error> {
  if (!campaigns.has(holds)) campaigns.set(holds, new Map());
  return campaigns.get(holds)!;
}

export class Candidate implements LeaderElection {
  readonly name: string;
  readonly #holds: Holds;
  readonly #lock: Lockable;
  readonly #started: Map<string, Error>;
  /** Each running job, and the term that it runs in. */
  readonly #jobs = new Map<Promise<unknown>, Owner>();
  readonly #stopQuietly = (): void => void this.stop();
  #campaign: { stop: AbortController; ended: Promise<void> } | undefined;
  #ending: Promise<void> = Promise.resolve();
  #hold: ActiveHold | undefined;

  constructor(holds: Holds, lock: Lockable, started = campaignsOf(holds)) {
    this.name = lock.name;
    this.#holds = holds;
    this.#lock = lock;
    this.#started = started;
  }

  get isLeader(): boolean {
    return this.#hold?.held ?? false;
  }

  async start(onElected: (hold: Hold) => unknown): Promise<void> {
    checkFunction(onElected, 'The argument of start()');
    if (this.#holds.isShuttingDown) throw new ClientClosedError();
    const cause = this.#started.get(this.name);
    if (cause !== undefined) {
      // Of two candidates in every replica, one's work might never run anywhere.
      const [message, { detail }] =
        naming`The election ${this.name} has already been started in this client, where this error's cause shows. Call stop() first, or give other work another name.`;
      throw new InvalidArgumentError(message, { cause, detail });
    }
    this.#started.set(this.name, new Error('The election was first started here.'));
    return new Promise((attempted) => {
      const stop = new AbortController();
      // Outside the caller's scope, or a caller who holds this name would be re-entered.
      const ended = runInScope(undefined, () => this.#run(onElected, stop.signal, attempted));
      this.#campaign = { stop, ended };
      this.#holds.onShutdown.add(this.#stopQuietly);
    });
  }

  stop(): Promise<void> {
    const campaign = this.#campaign;
    if (campaign !== undefined) {
      this.#campaign = this.#hold = undefined;
      this.#started.delete(this.name);
      this.#holds.onShutdown.delete(this.#stopQuietly);
      campaign.stop.abort();
      this.#ending = campaign.ended;
    }
    // The handover waits for the jobs, so a job that waited for it would never end.
    const isInJob = ownersIn(currentScope()).some((hold) => [...this.#jobs.values()].includes(hold));
    return isInJob ? Promise.resolve() : this.#ending;
  }

  async runIfLeader<T>(job: (hold: Hold) => T): Promise<Awaited<T> | undefined> {
    checkFunction(job, 'The argument of runIfLeader()');
    const hold = this.#hold;
    if (!hold?.held) return undefined;
    // Recorded before it starts, in case its first act is to call stop().
    const running = Promise.resolve().then(() => hold.run(job));
    this.#jobs.set(running, hold);
    try {
      return await running;
    } finally {
      this.#jobs.delete(running);
    }
  }

  async #run(onElected: (hold: Hold) => unknown, signal: AbortSignal, attempted: () => void): Promise<void> {
    for (let isFirst = true; !signal.aborted; isFirst = false) {
      try {
        const call = new Acquisition(
          this.#holds,
          [this.#lock],
          { signal, label: LABEL },
          isFirst ? 0 : Infinity,
        );
        call.expectsLongWait = true;
        const hold = await call.acquire();
        const term = hold instanceof Busy ? undefined : this.#lead(hold, onElected, signal);
        attempted();
        await term;
      } catch (error) {
        attempted();
        if (signal.aborted) return;
        const message = `The election ${quote(this.name)} will be tried again. ${messageOf(error)}`;
        this.#holds.log.warn(`election ${this.name}`, message, 30_000);
        await sleep(RETRY_DELAY, undefined, { signal }).catch(ignore);
      }
    }
  }

  async #lead(hold: ActiveHold, onElected: (hold: Hold) => unknown, stopped: AbortSignal): Promise<void> {
    if (!stopped.aborted && !hold.signal.aborted) {
      let stopListening: (() => void)[] = [];
      const ended = new Promise<void>((resolve) => {
        stopListening = [stopped, hold.signal].map((signal) => onAbort(signal, resolve));
      });
      this.#hold = hold;
      hold.run(onElected).catch((error: unknown) => {
        if (hold.signal.aborted) return;
        this.#holds.log.error(
          `The leader of ${quote(this.name)} failed, and still leads: ${messageOf(error)}`,
        );
      });
      await ended;
      for (const stop of stopListening) stop();
    }
    if (this.#hold === hold) this.#hold = undefined;
    if (hold.held) await Promise.allSettled(this.#jobs.keys());
    hold.abort(
      new LockLostError(
        ...naming`This process no longer leads ${this.name}, because its election was stopped.`,
      ),
    );
    await hold.release().catch(ignore);
  }
}

import { ignore } from '../core/clock.js';
import type { Hold } from '../core/holds/hold.js';
import type { Holds } from '../core/holds/holds.js';
import { Candidate } from '../primitives/leader-election/leader-election.js';
import { MemoryLockable } from './memory-lockable.js';
import type { MemoryStore } from './memory-store.js';

/** An election's lock, which all candidates hold together. It has no channel, so a refused candidate is not woken. */
class Leadership extends MemoryLockable {
  override channels = [];

  override hasRoom(): boolean {
    return (
      !this.memory.faults.has(this.name) && this.live.every(({ lockable }) => lockable instanceof Leadership)
    );
  }
}

/** It leads whenever its name has no fault, and after one it resumes without running `onElected` again. */
export class FakeCandidate extends Candidate {
  readonly #leadership: Leadership;
  #started = false;
  #resuming: Promise<void> | undefined;

  constructor(holds: Holds, store: MemoryStore, name: string) {
    const leadership = new Leadership(
      store.messages,
      store.holdings,
      name,
      store.lock(name, 'write', 'plain').key,
      'exclusive',
    );
    // All of them lead, so one fake may stand for several replicas.
    super(holds, leadership, new Map());
    this.#leadership = leadership;
  }

  override get isLeader(): boolean {
    return this.#started && this.#leadership.hasRoom();
  }

  override async start(onElected: (hold: Hold) => unknown): Promise<void> {
    const starting = super.start(onElected);
    this.#started ||= typeof onElected === 'function';
    await starting;
  }

  override stop(): Promise<void> {
    this.#started = false;
    return super.stop();
  }

  override async runIfLeader<T>(job: (hold: Hold) => T): Promise<Awaited<T> | undefined> {
    if (this.isLeader && !super.isLeader) await (this.#resuming ??= this.#resume());
    return super.runIfLeader(job);
  }

  async #resume(): Promise<void> {
    await super.stop();
    if (this.#started) await super.start(ignore).catch(ignore);
    this.#resuming = undefined;
  }
}

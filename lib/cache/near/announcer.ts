import { setTimeout as sleep } from 'node:timers/promises';
import { ignore, now } from '../../core/clock.js';
import type { Messages } from '../../core/waiting/wait-queue.js';
import { Confirmations } from './confirmations.js';
import { WARM_UP } from './registry.lua.js';
import type { Registry } from './registry.js';

/** How long an empty member list is trusted: less than the warm-up, to allow for clock drift and rounding. */
const TRUST_EMPTY_FOR = 0.9 * WARM_UP;
const ASK_AGAIN_AFTER = WARM_UP / 5;
/** Keeps a message far below what Redis buffers for a subscriber. */
const MAX_KEYS = 500;

/** A check for whether the cache has no members. It is sent with the change, so it usually adds no round trip. */
interface MemberCheck {
  readonly askedAt: number;
  readonly hasNoMembers: Promise<boolean>;
}

/**
 * The writer's side of the near cache, which every writer has, whether or not it keeps copies itself.
 *
 * The invariant: a process serves a copy only under a lease that the registry had granted before the copy was
 * read, and only counts on a renewal once it has dealt with every announcement made before that renewal. A writer
 * changes Redis first, then announces the change, and goes on only when each member registered at that moment has
 * confirmed, has left, or has outlived the lease that it had then. So a read sent before the change is dropped or
 * can no longer be served, and a read sent after it sees the change.
 */
export class Announcer {
  private readonly confirmations: Confirmations;
  private memberCheck: MemberCheck | undefined;
  private unsent: { keys: string[]; done: Promise<void> } | undefined;

  /** @param name Unique among writers, and unlike a member's id. */
  constructor(
    private readonly registry: Registry,
    messages: Messages,
    private readonly name: string,
  ) {
    this.confirmations = new Confirmations(registry, messages, registry.key + name);
  }

  /**
   * Resolves to the change's reply, once no process can serve what Redis held before it.
   *
   * @param key An entry or a tag, or null for the whole cache.
   * @param mayHaveCopies False for a reply which proves that there was nothing to copy.
   */
  async after<Reply>(
    change: Promise<Reply>,
    key: string | null,
    mayHaveCopies?: (reply: Reply) => boolean,
  ): Promise<Reply> {
    const { registry } = this;
    const memberCheck = registry.hadMembers ? undefined : this.checkMembers();
    const reply = await change;
    if (mayHaveCopies?.(reply) === false) return reply;
    // A member that joined after so recent a check was still warming up when the change ran, and has no copy.
    const proof =
      memberCheck && (now() < memberCheck.askedAt + TRUST_EMPTY_FOR ? memberCheck : this.checkMembers());
    if (!(await proof?.hasNoMembers)) await this.announce(key);
    // Read only once: a member dropped by a later loss of the registry has handled this change, or joined after it.
    const { forgottenUntil } = registry;
    while (now() < forgottenUntil) await sleep(forgottenUntil - now());
    return reply;
  }

  private checkMembers(): MemberCheck {
    if (this.memberCheck === undefined || now() > this.memberCheck.askedAt + ASK_AGAIN_AFTER) {
      this.memberCheck = {
        askedAt: now(),
        hasNoMembers: this.registry.roster().then(({ members }) => members.size === 0),
      };
      this.memberCheck.hasNoMembers.catch(ignore);
    }
    return this.memberCheck;
  }

  /** The changes that were answered in one tick share an announcement. */
  private announce(key: string | null): Promise<void> {
    if (key === null) return this.send(null);
    if (this.unsent === undefined || this.unsent.keys.length >= MAX_KEYS) {
      const keys: string[] = [];
      const done = new Promise((resolve) => process.nextTick(resolve)).then(() => {
        if (this.unsent?.keys === keys) this.unsent = undefined;
        return this.send(keys);
      });
      this.unsent = { keys, done };
    }
    this.unsent.keys.push(key);
    return this.unsent.done;
  }

  private async send(keys: string[] | null): Promise<void> {
    this.confirmations.listen();
    await this.confirmations.of(await this.registry.announce([this.name, keys]));
  }
}

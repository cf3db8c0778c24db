import { now, settleWithin } from '../core/clock.js';
import { messageOf } from '../core/errors.js';
import type { Log } from '../core/log.js';
import type { Transport } from '../core/redis/transport.js';
import { POLL_INTERVAL } from '../core/waiting/wait-queue.js';
import type { Blocker, Blockers } from './blockers.js';
import { checkLiveness, Liveness } from './presence.lua.js';

const CLIENT = /^[^/]*\/\d+\/[\w-]{11}(?=\/)/;
const MAX_REMEMBERED = 10_000;

/** Removes the leases and queue entries of dead clients that block this client's waiters. */
export class Evictor {
  /** By client, or by lockable if it has many blockers: the earliest time at which another check is useful. */
  private readonly clients = new Map<string, number>();
  private readonly lockables = new Map<string, number>();
  /** The liveness checks in flight, by client. */
  private readonly pending = new Map<string, Promise<number>>();
  /** The time between checks where no holder's setting is known. A long `crashTimeout` here must not delay a short one. */
  private readonly interval: number;

  constructor(
    private readonly transport: Transport,
    private readonly presenceOf: (client: string) => string,
    private readonly ownClient: string,
    private readonly timeout: number,
    private readonly log: Log,
  ) {
    this.interval = Math.min(timeout, POLL_INTERVAL);
  }

  /** Runs after a refusal. Resolves to the milliseconds until the next check, or 0 after an eviction. Never rejects. */
  async evictDead(key: string, blockers: Blockers, holder: string | undefined): Promise<number> {
    const sole = holder === undefined ? undefined : blockers.sole(holder);
    const known = sole ? this.timeUntilCheck(clientOf(sole)) : remaining(this.lockables, key);
    if (known > 0) return known;
    let wait = this.interval;
    const evicting = (sole ? this.evictAmong([sole]) : this.evictSampled(key, blockers)).then(
      (result) => (wait = result),
      (error: unknown) =>
        this.log.warn('eviction of the dead', `Could not look for dead holders. ${messageOf(error)}`, 30_000),
    );
    // On a cluster the answer may depend on a master that is down. An eviction that comes later wakes the waiters.
    await settleWithin(this.timeout / 2, evicting);
    return wait;
  }

  private async evictSampled(key: string, blockers: Blockers): Promise<number> {
    const wait = await this.evictAmong(await blockers.sample());
    remember(this.lockables, key, wait);
    return wait;
  }

  private async evictAmong(blockers: Blocker[]): Promise<number> {
    const byClient = new Map<string | undefined, Blocker[]>();
    for (const blocker of blockers) {
      const client = clientOf(blocker);
      if (!byClient.get(client)?.push(blocker)) byClient.set(client, [blocker]);
    }
    const waits = [...byClient].map(
      async ([client, own]) => this.timeUntilCheck(client) || this.evictIfDead(client!, own),
    );
    return Math.min(this.interval, ...(await Promise.all(waits)));
  }

  /**
   * Waiters share a check that finds a client alive. But a client that was found dead may come back and take new
   * leases, so an eviction needs a check that was sent after its blockers were read.
   */
  private async evictIfDead(client: string, blockers: Blocker[]): Promise<number> {
    const shared = this.pending.get(client);
    const wait = (shared && (await shared)) || (await this.check(client));
    if (wait === Liveness.dead) await Promise.all(blockers.map((blocker) => blocker.evict()));
    return wait;
  }

  /** Resolves to the milliseconds until the client is worth another check, or 0 if it is dead. */
  private check(client: string): Promise<number> {
    const checking = this.transport
      .run(checkLiveness, [this.presenceOf(client)], [])
      .then((liveness) => {
        const wait = liveness === Liveness.unknown ? this.interval : liveness;
        remember(this.clients, client, wait);
        return wait;
      })
      .finally(() => this.pending.delete(client));
    this.pending.set(client, checking);
    return checking;
  }

  private timeUntilCheck(client: string | undefined): number {
    return client === undefined || client === this.ownClient ? Infinity : remaining(this.clients, client);
  }
}

function clientOf({ id }: Blocker): string | undefined {
  return CLIENT.exec(id)?.[0];
}

function remaining(times: Map<string, number>, key: string): number {
  return Math.max(0, (times.get(key) ?? 0) - now());
}

function remember(times: Map<string, number>, key: string, wait: number): void {
  if (times.size >= MAX_REMEMBERED) times.clear();
  times.set(key, now() + wait);
}

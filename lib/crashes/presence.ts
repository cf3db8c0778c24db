import { ignore, now, settleWithin } from '../core/clock.js';
import { RedisUnavailableError } from '../core/errors.js';
import { RefusedError } from '../core/redis/failures.js';
import type { Connection } from '../core/redis/connection.js';
import type { Transport } from '../core/redis/transport.js';
import { deletePresence, findMissingRights, heartbeat, HeartbeatReply } from './presence.lua.js';
import { Subscription } from './subscription.js';

// These durations are multiples of `crashTimeout`.
const TICK = 1 / 8;
/** The most that one tick counts for, however late it is. */
const LONGEST_TICK = 2 * TICK;
/** Every second tick, or every one if they are late. */
const BEAT_INTERVAL = 1.5 * TICK;
/** The silence after which the client gives up its holds, at the next tick. */
const MAX_SILENCE = 1 + TICK;
/** How long a heartbeat protects the client in Redis. */
const GRACE = 1.5;
/** How long a client without a subscription relies on a heartbeat. It leaves a tick to notice, and one to spare. */
const MAX_SILENCE_UNSUBSCRIBED = GRACE - 2 * TICK;

const MAX_TRIES = 3;

/**
 * Shows Redis that this client is alive, with one heartbeat and one subscription for all its holds. A term is
 * the period between two losses of all those holds.
 *
 * The invariant: a lease is evicted only after a `checkLiveness` script, run later than the grant, found its client
 * dead, and by then the client has given the lease up or will never use it. Dead means that the subscription is
 * gone from the very master that saw it, with no heartbeat for GRACE. So a client whose event loop is blocked,
 * which keeps its subscription, is never found dead. A running client ends its term, and every lease that it has
 * or has asked for, once its last answered heartbeat is MAX_SILENCE old. Only a client that is both blocked and
 * cut off finds out late.
 *
 * While a client knows that it has no subscription, Redis cannot tell blocked from dead, so each heartbeat is a
 * plain lease that the client times on the real clock.
 */
export class Presence {
  /** Set while `join` is under way. */
  joining: Promise<void> | undefined;
  private readonly subscription: Subscription;
  private term = 1;
  /** Whether Redis has answered a heartbeat of this term. */
  private isRegistered = false;
  private termStart = -Infinity;
  /**
   * A clock that barely advances while the event loop is blocked, and its value at the last heartbeat sent and
   * answered.
   */
  private runningTime = 0;
  private askedAt = 0;
  private provenAt = 0;
  private tickedAt = 0;
  /** When the term ends unless a heartbeat is answered. Infinity while the subscription protects the client. */
  private deadline = Infinity;
  /** False until the user's rights have been checked, and again once a heartbeat has found one missing. */
  private hasRights = false;
  private ticker: NodeJS.Timeout | undefined;
  private closed = false;

  /** @param onEnded Must end every lease of the term. */
  constructor(
    private readonly transport: Transport,
    private readonly key: string,
    private readonly timeout: number,
    private longestLease: number,
    private readonly onEnded: (reason: string) => void,
  ) {
    this.subscription = new Subscription(transport.connections, key);
  }

  /** Whether a lease first requested at this time belongs to the current term, and so cannot have been evicted. */
  isInTerm(time: number): boolean {
    this.checkDeadline();
    return this.isRegistered && time >= this.termStart;
  }

  /** Ends the term if it is overdue. It reads the clock, so it is right before timers have run. */
  readonly checkDeadline = (): void => {
    if (now() < this.deadline) return;
    this.endTerm(
      `its subscription was down, and no heartbeat was answered within crashTimeout (${this.timeout} ms)`,
    );
  };

  /** Keeps the record in Redis for as long as a lease of this duration could be left behind. */
  keepFor(duration: number): void {
    if (duration <= this.longestLease) return;
    this.longestLease = duration;
    // The process may not live to see its next tick.
    if (this.isRegistered) this.beat().catch(ignore);
  }

  /** Like `join`, but it awaits the answer to the subscription however short `crashTimeout` is. */
  async start(): Promise<void> {
    await this.subscription.open();
    await this.join();
  }

  /** Registers this client, so that Redis can detect its death. Undefined if it is registered already. */
  join(): Promise<void> | undefined {
    this.checkDeadline();
    const isReady = this.isRegistered && this.hasRights && this.subscription.refusal === undefined;
    if (this.joining !== undefined || isReady || this.closed) return this.joining;
    if (this.ticker === undefined) {
      this.tickedAt = now();
      this.ticker = setInterval(() => this.tick(), Math.min(TICK * this.timeout, 2 ** 31 - 1)).unref();
    }
    return (this.joining = this.register().finally(() => (this.joining = undefined)));
  }

  close(): void {
    this.closed = true;
    clearInterval(this.ticker);
    if (this.isRegistered) this.transport.run(deletePresence, [this.key], []).catch(ignore);
  }

  private async register(): Promise<void> {
    await this.checkRights();
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      await this.beat();
      if (this.isRegistered || this.closed) return;
    }
    throw new RedisUnavailableError(
      `Redis takes longer to answer than crashTimeout (${this.timeout} ms). Raise it, or check the latency to Redis.`,
    );
  }

  /** Opens the subscription too, which is the only way to learn whether it is allowed. */
  private async checkRights(): Promise<void> {
    const { transport, subscription } = this;
    const [missing] = await Promise.all([
      transport.run(findMissingRights, [`${this.key}:unused`], []),
      settleWithin(Math.min(this.timeout, transport.timeout), subscription.open()),
    ]);
    const { refusal } = subscription;
    if (refusal !== undefined) missing.push('+subscribe with access to channels');
    this.hasRights = missing.length === 0;
    if (this.hasRights) return;
    const message = `crashTimeout needs rights that the Redis user lacks: ${missing.join(', ')}. Allow them, or leave crashTimeout out.`;
    throw new RefusedError(message, { detail: refusal && `${message} Redis answered: ${refusal}` });
  }

  private tick(): void {
    const time = now();
    this.runningTime += Math.min((time - this.tickedAt) / this.timeout, LONGEST_TICK);
    this.tickedAt = time;
    if (this.isRegistered && this.runningTime - this.provenAt >= MAX_SILENCE)
      this.endTerm(`Redis did not answer within crashTimeout (${this.timeout} ms)`);
    this.checkDeadline();
    if (this.runningTime - this.askedAt < BEAT_INTERVAL) return;
    this.beat().catch(ignore);
    if (this.subscription.current === undefined) this.resubscribe().catch(ignore);
  }

  private async resubscribe(): Promise<void> {
    await this.subscription.open();
    if (this.subscription.current !== undefined) await this.beat();
  }

  private async beat(): Promise<void> {
    if (this.closed) return;
    const { term, subscription } = this;
    const connection = subscription.current;
    const askedAt = (this.askedAt = this.runningTime);
    const grace = Math.ceil(GRACE * this.timeout);
    const life = grace + Math.ceil(this.longestLease);
    const deadline = now() + MAX_SILENCE_UNSUBSCRIBED * this.timeout;
    if (connection === undefined && this.deadline === Infinity) this.deadline = deadline;
    const answer = await this.transport.run(heartbeat, [this.key], [term, connection ? 1 : 0, grace, life]);
    this.checkDeadline();
    if (term !== this.term) return;
    if (answer === HeartbeatReply.ended)
      return this.endTerm('this process was cut off, and taken for dead (crashTimeout)');
    this.deadline = Math.max(this.deadline, deadline);
    if (answer === HeartbeatReply.lacksRights) this.hasRights = false;
    else if (connection !== undefined) this.updateSubscription(connection, answer);
    if (this.runningTime - askedAt >= MAX_SILENCE) return;
    this.provenAt = Math.max(this.provenAt, askedAt);
    if (!this.isRegistered && term > 1) this.termStart = now();
    this.isRegistered = true;
  }

  private updateSubscription(connection: Connection, answer: number): void {
    if (answer === HeartbeatReply.notSubscribed) return this.subscription.discard(connection);
    this.subscription.confirm(connection);
    if (connection === this.subscription.current) this.deadline = Infinity;
  }

  private endTerm(reason: string): void {
    this.term++;
    this.deadline = Infinity;
    this.isRegistered = false;
    this.onEnded(reason);
  }
}

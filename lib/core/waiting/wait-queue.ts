import { Alarm, now } from '../clock.js';
import { LimitExceededError, RedisUnavailableError } from '../errors.js';
import { CallerLimitError, DelayedError } from '../redis/failures.js';
import type { Listener, Subscriber } from '../redis/subscriber.js';
import { onAbort } from './abort.js';
import { Busy, type Call, type Grant } from './call.js';
import { WaiterList, type Waiter } from './waiter.js';

/** Messages get lost, so a wait queue that listens for them asks again this often. */
export const POLL_INTERVAL = 1000;
/** The most polls in one interval. With more wait queues each polls less often, so that polls do not crowd out work. */
const MAX_POLLERS = 2000;
/**
 * While messages are being missed, a wait queue polls after this share of the time that it has waited, and
 * within these bounds. The longest is shorter than the time for which a free lock is kept for it.
 */
const FAST_POLL = { share: 1 / 8, shortest: 4, longest: 200 };
/** The most waiters that ask at once when there is room for many. */
const MAX_ROUND = 512;
/** The pause before asking again during a passing fault. */
const RETRY_DELAY = 50;

/** The messages of a release that has already ended the blocking attempt of the next in turn. */
const AFTER_PUSH = /^0[01]$/;

export type Messages = Pick<Subscriber, 'listen' | 'unlisten' | 'echo' | 'barrier'>;

/** What all the wait queues of one client share. */
export interface WaitQueueOwner {
  readonly messages: Messages;
  readonly maxWaiters: number;
  waiting: number;
  /** How many wait queues have been refused, and so listen for messages. */
  listening: number;
  /** A poll has found a change that no message announced, and no message has arrived since. */
  missesMessages: boolean;
  /** The error for a call that the client no longer takes, because it is shutting down. */
  closedTo(call: Call): Error | undefined;
}

export function tooManyWaiters({ maxWaiters }: WaitQueueOwner): LimitExceededError {
  return new LimitExceededError(
    `${maxWaiters} callers are already waiting in this process. Shed load, shorten waitTime or raise maxWaiters.`,
  );
}

/** The wait queues whose timers fired in this turn of the event loop. */
const timedOut: WaitQueue[] = [];

/** The refusal that ended a round, or else how many waiters may ask in the next. */
type RoundResult = Busy | number;

/**
 * The callers of one client who wait for the same thing. Only the front asks Redis: one waiter, or several if
 * there is room for them. That is a round, and rounds never overlap. A caller is told "busy" only on a refusal
 * that came after its deadline, so an outage is reported as an outage.
 */
export class WaitQueue extends WaiterList {
  /** Waiters whose time is up, and who leave at the next refusal. */
  private due: Waiter[] = [];
  private asking = false;
  /** Something changed since the current round was sent. */
  private hasChanged = false;
  private retry: Alarm | undefined;
  /** The refusal before this round, if only the poll interval has prompted the round. */
  private polledAfter: Busy | undefined;
  /** When it was first refused after its last grant. */
  private refusedSince: number | undefined;
  /** The waiter whose attempt is blocked in Redis. */
  private blocked: Waiter | undefined;
  /** Its last round ended in an exclusive grant. */
  private isHolder = false;
  private channels: Set<string> | undefined;
  private listener: Listener | undefined;

  constructor(
    id: string,
    private readonly owner: WaitQueueOwner,
    private readonly onEmpty: () => void,
  ) {
    super(id);
  }

  enter(waiter: Waiter): void {
    const isAlone = !this.asking && this.isEmpty;
    const overtakes = waiter.urgent && this.tail?.urgent === false;
    if (overtakes) this.setMissingDeadlines();
    this.link(waiter);
    const { signal } = waiter.call;
    if (signal !== undefined) waiter.stopListening = onAbort(signal, () => this.fail(waiter, signal.reason));
    if (this.isSingleAttempt) this.due.push(waiter);
    else this.owner.waiting++;

    if (isAlone) return this.ask();
    if (overtakes || !this.asking || this.blocked) this.setDeadline(waiter);
    if (this.head === waiter) this.wake();
  }

  /** Messages that arrive together cause one round. */
  wake(): void {
    if (this.asking) {
      this.hasChanged = true;
      this.unblock();
    } else if (!this.isEmpty) {
      this.asking = true;
      queueMicrotask(() => this.ask());
    }
  }

  /** Passes a value straight to the first waiter, unless a round is under way. */
  handOver(value: unknown): boolean {
    const { head } = this;
    if (this.asking || head === undefined) return false;
    void this.remove(head, false);
    head.resolve(value);
    return true;
  }

  refuse(waiter: Waiter, busy: Busy): void {
    if (waiter.isQueued) waiter.resolve(this.dismiss(waiter)?.then(() => busy) ?? busy);
  }

  fail(waiter: Waiter, error: unknown): void {
    if (!waiter.isQueued) return;
    void this.dismiss(waiter);
    waiter.reject(error);
  }

  failWhere(matches: (call: Call) => boolean, error: unknown): void {
    for (const waiter of this.back()) if (matches(waiter.call)) this.fail(waiter, error);
  }

  private unblock(): void {
    if (this.blocked === undefined) return;
    this.blocked.blocks = false;
    this.blocked.interrupt?.();
  }

  private ask(room = 1): void {
    const { head, polledAfter } = this;
    if (head === undefined) return this.dispose();
    this.polledAfter = undefined;
    this.asking = true;
    this.hasChanged = this.isHolder = false;
    this.retry?.cancel();
    const round = room === 1 ? [head] : this.front(Math.min(room, MAX_ROUND));
    let unanswered = round.length;
    let busy: Busy | undefined;
    const settle = (result: RoundResult): void => {
      if (result instanceof Busy) busy ??= result;
      if (--unanswered === 0) this.proceed(busy ?? result);
    };
    for (const waiter of round) {
      waiter.attempt().then(
        (answer) => {
          if (polledAfter !== undefined) this.noticeMissedMessage(polledAfter, answer);
          settle(answer instanceof Busy ? (waiter.busy = answer) : this.deliver(waiter, answer));
        },
        (error: unknown) => settle(this.failRound(waiter, error)),
      );
    }
  }

  private noticeMissedMessage(before: Busy, answer: Grant<unknown> | Busy): void {
    const differs = !(answer instanceof Busy) || answer.holder !== before.holder;
    if (differs && !this.hasChanged) this.owner.missesMessages = true;
  }

  private deliver(waiter: Waiter, { value, room, endsIn }: Grant<unknown>): RoundResult {
    const shutOut = this.owner.closedTo(waiter.call);
    if (shutOut) this.fail(waiter, shutOut);
    if (!waiter.isQueued) {
      waiter.discard(value);
      return 1;
    }
    this.refusedSince = undefined;
    void this.remove(waiter, true);
    waiter.resolve(value);
    if (room > 0 || this.isEmpty) return room;
    // After our own exclusive grant, any change that was announced came before it.
    this.hasChanged = false;
    this.isHolder = true;
    return new Busy(endsIn ?? Infinity);
  }

  /** Fails the waiter and those who would meet the same error. A transient error fails only those out of time. */
  private failRound(waiter: Waiter, error: unknown): RoundResult {
    if (error instanceof DelayedError && !this.isSingleAttempt) {
      this.failWhere((call) => call.deadline <= now(), error);
      return new Busy(RETRY_DELAY);
    }
    this.fail(waiter, error);
    if (error instanceof CallerLimitError) this.failWhere((call) => call.deadline <= now(), error);
    else if (error instanceof RedisUnavailableError) this.failWhere(() => true, error);
    return 1;
  }

  private proceed(result: RoundResult): void {
    if (this.blocked !== undefined) this.blocked.blocks = false;
    this.blocked = undefined;
    if (result instanceof Busy) return this.scheduleNextAttempt(result);
    if (result < MAX_ROUND && !this.isEmpty) this.expireBehind(this.front(result));
    this.ask(result);
  }

  /** A wait queue that keeps moving is never refused, yet those far back must still leave on time. */
  private expireBehind(round: Waiter[]): void {
    if (round.at(-1) === this.tail) return;
    this.setMissingDeadlines();
    for (const waiter of this.due.splice(0)) {
      if (round.includes(waiter)) this.due.push(waiter);
      else this.refuse(waiter, new Busy(0));
    }
  }

  /** After a refusal: waiters out of time leave, and the rest wait for a message, an expiry or the next poll. */
  private scheduleNextAttempt(busy: Busy): void {
    for (const waiter of this.due.splice(0)) this.refuse(waiter, busy);
    const { owner } = this;
    // The first waiter skipped the maxWaiters check, since most never have to wait.
    if (this.head && !this.head.alarm && owner.waiting > owner.maxWaiters)
      this.fail(this.head, tooManyWaiters(owner));
    this.setMissingDeadlines();
    const { head } = this;
    if (head !== undefined) this.listen(head);
    if (head?.busy === busy && head.canBlock(busy)) {
      this.blocked = head;
      head.blocks = true;
    }
    if (head === undefined || head.blocks || this.hasChanged) return this.ask();
    this.asking = false;
    const poll = this.channels!.size === 0 ? Infinity : this.pollInterval();
    this.retry = new Alarm(now() + Math.min(busy.retryIn, poll), () => {
      if (poll < busy.retryIn) this.polledAfter = busy;
      this.wakeOnTime();
    });
  }

  /** A wait queue that hears of no release and polls slowly would miss every turn, and hold up those behind it. */
  private pollInterval(): number {
    const { listening, missesMessages } = this.owner;
    const usual = POLL_INTERVAL * Math.max(1, listening / MAX_POLLERS);
    this.refusedSince ??= now();
    if (!missesMessages) return usual;
    const fast = Math.min((now() - this.refusedSince) * FAST_POLL.share, FAST_POLL.longest);
    // All wait queues together poll no faster than one would alone.
    return Math.min(usual, Math.max(fast, FAST_POLL.shortest * listening));
  }

  /** Subscribes, or restores a subscription that was lost. */
  private listen({ channels }: Waiter): void {
    if (this.listener === undefined) this.owner.listening++;
    this.listener ??= (message) => {
      if (message !== undefined) this.owner.missesMessages = false;
      // A holder may hear late of the release that let it in. Its own release wakes the wait queue directly.
      if (!(this.blocked || this.isHolder) || !AFTER_PUSH.test(message ?? '')) this.wake();
    };
    this.channels ??= new Set();
    for (const channel of channels) this.channels.add(channel);
    for (const channel of this.channels) this.owner.messages.listen(channel, this.listener);
  }

  /** Those who arrived during a round have no alarm yet. They are always the last in the wait queue. */
  private setMissingDeadlines(): void {
    for (const waiter of this.back(({ alarm }) => alarm === undefined)) this.setDeadline(waiter);
  }

  private setDeadline(waiter: Waiter): void {
    if (!waiter.isQueued) return;
    waiter.alarm = new Alarm(waiter.call.deadline, () => {
      this.due.push(waiter);
      if (this.asking) this.unblock();
      else this.wakeOnTime();
    });
    waiter.call.reportWaiting();
    if (waiter.call.callerGone !== undefined) this.leaveWithCaller(waiter, waiter.call.callerGone);
  }

  private leaveWithCaller(waiter: Waiter, gone: AbortSignal): void {
    const leave = (): void => this.fail(waiter, gone.reason);
    // Not now, as the wait queue is in the middle of a step.
    if (gone.aborted) return queueMicrotask(leave);
    const stops = [waiter.stopListening, onAbort(gone, leave)];
    waiter.stopListening = () => stops.forEach((stop) => stop?.());
  }

  /** Each timer fires in its own tick. Waking many wait queues in one lets their requests be batched. */
  private wakeOnTime(): void {
    if (this.owner.listening <= MAX_POLLERS) return this.wake();
    if (timedOut.push(this) === 1) setImmediate(() => timedOut.splice(0).forEach((queue) => queue.wake()));
  }

  private dismiss(waiter: Waiter): Promise<unknown> | undefined {
    const wasFirst = waiter === this.head;
    const departure = this.remove(waiter, false);
    // The next waiter may succeed where this one did not: it may want fewer permits, or have its own ticket.
    if (wasFirst) this.wake();
    return departure;
  }

  private remove(waiter: Waiter, granted: boolean): Promise<unknown> | undefined {
    this.unlink(waiter);
    waiter.stopListening?.();
    waiter.alarm?.cancel();
    if (!this.isSingleAttempt) this.owner.waiting--;
    if (this.isEmpty && !this.asking) this.dispose();
    return waiter.leave(granted);
  }

  private dispose(): void {
    this.asking = false;
    this.retry?.cancel();
    this.onEmpty();
    if (this.listener === undefined) return;
    this.owner.listening--;
    for (const channel of this.channels!) this.owner.messages.unlisten(channel, this.listener);
  }
}

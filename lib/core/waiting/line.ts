import { Alarm, now } from '../clock.js';
import { RedisUnavailableError } from '../errors.js';
import { CallerLimitError } from '../redis/failures.js';
import type { Listener } from '../redis/subscriber.js';
import { onAbort } from './abort.js';
import type { Call } from './call.js';
import type { Lines } from './lines.js';
import { type Grant, Refusal, type Target } from './target.js';
import { Waiter, WaiterQueue } from './waiter.js';

/** Messages get lost, so a blocked line asks again this often. */
export const POLL_INTERVAL = 1000;
/** The most waiters that ask at once when there is room for many. */
const MAX_ROUND = 512;

/** The refusal that ended a round, or else how many may ask in the next. */
type RoundResult = Refusal | number;

/**
 * The callers of one client who wait for the same thing, in order of arrival. Only the front asks
 * Redis, in rounds that never overlap. Nobody is told "busy" except on an answer that came after
 * their time ran out, so an outage is reported as an outage.
 */
export class Line<Want, Value> {
  private readonly queue = new WaiterQueue<Want, Value>();
  /** Waiters whose time is up, and who leave at the next refusal. */
  private due: Waiter<Want, Value>[] = [];
  private arrivals = 0;
  private screenedUpTo = 0;
  private asking = false;
  /** Something changed since the current round was sent. */
  private news = false;
  private retry: Alarm | undefined;
  private listener: Listener | undefined;

  /** @param key Where `lines` keeps it. A caller who will not wait gets a private line without one. */
  constructor(
    private readonly lines: Lines,
    readonly target: Target<Want, Value>,
    readonly key: unknown,
  ) {}

  get isEmpty(): boolean {
    return this.queue.head === undefined;
  }

  enter(call: Call, want: Want, permits: number): Promise<Value | Refusal> {
    const waiter = new Waiter<Want, Value>(call, want, permits, ++this.arrivals);
    const behindOthers = this.asking || !this.isEmpty;
    this.queue.add(waiter);
    const { signal } = call;
    if (signal !== undefined) waiter.stopListening = onAbort(signal, () => this.fail(waiter, signal.reason));
    if (this.key === undefined) this.due.push(waiter);
    else this.lines.waiting++;

    if (behindOthers) {
      this.target.arrived?.(waiter);
      if (!this.asking) this.startWaiting(waiter);
      if (this.queue.head === waiter || (this.target.screen && call.deadline < Infinity)) this.wake();
    } else {
      this.ask();
    }
    return waiter.outcome;
  }

  /** Asks again soon. Messages that arrive together cause one round. */
  wake(): void {
    if (this.asking) {
      this.news = true;
    } else if (!this.isEmpty) {
      this.asking = true;
      queueMicrotask(() => this.ask());
    }
  }

  /** For a change that this client made, which a live subscription reports anyway. */
  wakeUnlessListening(): void {
    const [channel] = this.target.channels;
    if (this.listener === undefined || !this.lines.subscriber.isLive(channel!)) this.wake();
  }

  /** Passes a value straight to the first waiter, if no round is under way and it accepts. */
  offer(value: Value, accepts: (want: Want) => boolean): boolean {
    const { head } = this.queue;
    if (this.asking || head === undefined || !accepts(head.want)) return false;
    void this.remove(head, false);
    head.resolve(value);
    return true;
  }

  failWhere(matches: (call: Call) => boolean, error: unknown): void {
    for (const waiter of this.queue.after(0)) if (matches(waiter.call)) this.fail(waiter, error);
  }

  private ask(room = 1): void {
    const { head } = this.queue;
    if (head === undefined) return this.dissolve();
    this.asking = true;
    this.news = false;
    this.retry?.cancel();
    // Callbacks rather than await: under AsyncLocalStorage, promises are most of an uncontended lock's cost.
    if (room === 1) {
      void this.attempt(head, (result) => this.proceed(result));
      return;
    }
    const round = this.queue.front(Math.min(room, MAX_ROUND));
    void Promise.all(round.map((waiter) => this.attempt(waiter, (result) => result))).then((results) =>
      this.proceed(results.find((result) => result instanceof Refusal) ?? results.at(-1)!),
    );
  }

  private attempt<T>(waiter: Waiter<Want, Value>, then: (result: RoundResult) => T): Promise<T> {
    return this.target.attempt(waiter, this.key !== undefined).then(
      (outcome) => {
        if (!(outcome instanceof Refusal)) return then(this.deliver(waiter, outcome));
        this.target.refused?.();
        return then(outcome);
      },
      (error: unknown) => {
        this.fail(waiter, error);
        if (error instanceof CallerLimitError) this.failWhere((call) => call.deadline <= now(), error);
        else if (error instanceof RedisUnavailableError) this.failWhere(() => true, error);
        return then(1);
      },
    );
  }

  private deliver(waiter: Waiter<Want, Value>, { value, room, endsIn }: Grant<Value>): RoundResult {
    const shutOut = this.lines.shutOut(waiter.call);
    if (shutOut) this.fail(waiter, shutOut);
    if (!waiter.inLine) {
      this.target.discard?.(value, waiter.want);
      return 1;
    }
    void this.remove(waiter, true);
    waiter.resolve(value);
    if (room > 0 || this.isEmpty) return room;
    // After our own exclusive grant, whatever news there is came before it.
    this.news = false;
    return new Refusal(endsIn ?? Infinity);
  }

  private proceed(result: RoundResult): void {
    if (this.isEmpty) return this.dissolve();
    if (!(result instanceof Refusal)) {
      if (result < MAX_ROUND) this.timeThoseBeyond(result);
      return this.ask(result);
    }
    const retryAt =
      now() + (this.target.predictable ? result.retryIn : Math.min(result.retryIn, POLL_INTERVAL));
    if (!this.target.screen || this.key === undefined) return this.rest(result, retryAt);
    void this.screen(retryAt, result).then(() => this.rest(result, retryAt));
  }

  /** A line that keeps moving is never refused, yet those far back must still leave on time. */
  private timeThoseBeyond(roundSize: number): void {
    const last = this.queue.front(roundSize).at(-1)!;
    if (last === this.queue.tail) return;
    for (const waiter of this.untimed()) this.startWaiting(waiter);
    const { due } = this;
    this.due = due.filter((waiter) => waiter.inLine && waiter.number <= last.number);
    for (const waiter of due) if (waiter.number > last.number) this.refuse(waiter, new Refusal(0));
  }

  /** The waiters who arrived during a round, and have no alarm yet. They are always the last in line. */
  private untimed(): Waiter<Want, Value>[] {
    const waiters = [];
    for (let waiter = this.queue.tail; waiter && !waiter.alarm; waiter = waiter.previous)
      waiters.push(waiter);
    return waiters.reverse();
  }

  private rest(refusal: Refusal, retryAt: number): void {
    this.block(refusal);
    if (this.isEmpty || this.news) return this.ask();
    this.asking = false;
    this.retry = new Alarm(retryAt, () => this.wake());
  }

  /** Turns away those who cannot succeed in time. */
  private async screen(retryAt: number, refusal: Refusal): Promise<void> {
    const head = this.queue.head!;
    const newcomers = this.queue.after(this.screenedUpTo);
    this.screenedUpTo = this.arrivals;
    if (head !== newcomers[0] && head.call.deadline < retryAt && !this.news) this.refuse(head, refusal);
    const ahead = newcomers.reduce((permits, waiter) => permits - waiter.permits, this.queue.permits);
    try {
      const refusals = await this.target.screen!(newcomers, ahead);
      refusals.forEach((hopeless, index) => hopeless && this.refuse(newcomers[index]!, hopeless));
    } catch (error) {
      this.failWhere(() => true, error);
    }
  }

  /** The front cannot go on: those out of time leave, and the rest settle down to wait. */
  private block(refusal: Refusal): void {
    const { due } = this;
    this.due = [];
    for (const waiter of due) this.refuse(waiter, refusal);
    if (this.isEmpty) return;

    const newcomers = this.untimed();
    if (newcomers[0] === this.queue.head && this.lines.isOverfull)
      this.fail(newcomers[0]!, this.lines.overflow());
    for (const waiter of newcomers) this.startWaiting(waiter);
    if (this.queue.head === undefined) return;

    this.lines.slowWaits.check(this.queue.head.call, this.target, refusal);
    this.listener ??= (message) => {
      if (message !== undefined) this.target.heard?.(message);
      this.wake();
    };
    for (const channel of this.target.channels) this.lines.subscriber.listen(channel, this.listener);
  }

  private startWaiting(waiter: Waiter<Want, Value>): void {
    if (!waiter.inLine) return;
    this.lines.blocked++;
    waiter.alarm = new Alarm(waiter.call.deadline, () => {
      this.due.push(waiter);
      if (!this.asking) this.wake();
    });
    const { resource } = this.target;
    if (resource && !resource.pooled)
      this.lines.deadlocks.watch(waiter, resource, (error) => this.fail(waiter, error));
    waiter.call.reportWaiting();
  }

  private refuse(waiter: Waiter<Want, Value>, refusal: Refusal): void {
    if (!waiter.inLine) return;
    // The caller hears only after its place in Redis is gone, so that it blocks nobody by then.
    waiter.resolve(this.leave(waiter)?.then(() => refusal) ?? refusal);
  }

  private fail(waiter: Waiter<Want, Value>, error: unknown): void {
    if (!waiter.inLine) return;
    void this.leave(waiter);
    waiter.reject(error);
  }

  private leave(waiter: Waiter<Want, Value>): Promise<unknown> | undefined {
    const wasFirst = waiter === this.queue.head;
    const departure = this.remove(waiter, false);
    // The next may want less, or hold a later ticket.
    if (wasFirst) this.wake();
    return departure;
  }

  private remove(waiter: Waiter<Want, Value>, granted: boolean): Promise<unknown> | undefined {
    this.queue.remove(waiter);
    waiter.stopListening?.();
    if (waiter.alarm) {
      waiter.alarm.cancel();
      this.lines.blocked--;
      this.lines.deadlocks.unwatch(waiter);
    }
    if (this.key !== undefined) this.lines.waiting--;
    if (this.isEmpty && !this.asking) this.dissolve();
    return this.target.departed?.(waiter, granted, this.isEmpty);
  }

  private dissolve(): void {
    this.asking = false;
    this.retry?.cancel();
    if (this.key !== undefined) this.lines.forget(this.key);
    if (this.listener === undefined) return;
    for (const channel of this.target.channels) this.lines.subscriber.unlisten(channel, this.listener);
  }
}

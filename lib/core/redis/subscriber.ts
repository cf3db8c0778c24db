import { setImmediate as nextTurn } from 'node:timers/promises';
import { ignore, now } from '../clock.js';
import type { Log } from '../log.js';
import { Setback } from './failures.js';
import type { Link } from './link.js';
import type { Links } from './links.js';

/** Gets each message, and `undefined` whenever messages may have been missed. */
export type Listener = (message: string | undefined) => void;

interface Subscription {
  readonly listeners: Set<Listener>;
  link: Link | undefined;
  live: boolean;
  linger: NodeJS.Timeout | undefined;
}

/** One command, for the channels that are added to it before it leaves. */
interface Change {
  readonly verb: `${'' | 's'}${'' | 'un'}subscribe`;
  readonly channels: string[];
  readonly done: Promise<unknown>;
}

/** A busy name is waited for again and again, so its subscription outlives the last listener briefly. */
const LINGER = 100;
const QUIET = 3000;
const MAX_CHANNELS = 1000;

/** Delivers wake-up messages. It promises nothing: listeners poll too, and each poll mends the subscription. */
export class Subscriber {
  private readonly subscriptions = new Map<string, Subscription>();
  private readonly wired = new WeakSet<Link>();
  private readonly unsentBarriers = new Map<Link, Promise<void>>();
  private readonly unsentChanges = new Map<Link, Change>();
  /** Links to Redis 6.2, which has no sharded channels. Its successor at the same address may have them. */
  private readonly unsharded = new WeakSet<Link>();
  /** Redis refuses a whole command for one forbidden channel. */
  private wasRefused = false;

  constructor(
    private readonly links: Links,
    private readonly log: Log,
  ) {}

  /** Adds the listener if it is new, and subscribes if the channel's current master has not been asked. */
  listen(channel: string, listener: Listener): void {
    let subscription = this.subscriptions.get(channel);
    if (subscription === undefined) {
      subscription = { listeners: new Set(), link: undefined, live: false, linger: undefined };
      this.subscriptions.set(channel, subscription);
    }
    const isNew = !subscription.listeners.has(listener);
    subscription.listeners.add(listener);
    const link = this.linkFor(channel);
    if (link !== undefined && link !== subscription.link) void this.subscribe(channel, subscription, link);
    else if (isNew && subscription.live) listener(undefined);
    if (link?.state === 'ready' && now() - link.heardAt > QUIET) this.checkAlive(link);
  }

  unlisten(channel: string, listener: Listener): void {
    const subscription = this.subscriptions.get(channel);
    if (!subscription?.listeners.delete(listener) || subscription.listeners.size > 0) return;
    subscription.linger?.refresh();
    subscription.linger ??= setTimeout(() => {
      subscription.linger = undefined;
      if (subscription.listeners.size > 0) return;
      this.subscriptions.delete(channel);
      this.unsubscribe(channel, subscription);
    }, LINGER).unref();
  }

  /** Tells the listeners of a change that this client made, unless the subscription is going to. */
  echo(channel: string): void {
    const subscription = this.subscriptions.get(channel);
    if (subscription?.live === false) notify(subscription, undefined);
  }

  /** Every message that arrives after this resolves was published after it was called. */
  barrier(channel: string): Promise<void> {
    const link = this.subscriptions.get(channel)?.link;
    if (link === undefined) return Promise.resolve();
    let barrier = this.unsentBarriers.get(link);
    if (barrier === undefined) {
      barrier = link.dialled.then(() => {
        this.unsentBarriers.delete(link);
        return link.redis.ping().then(ignore, ignore);
      });
      this.unsentBarriers.set(link, barrier);
    }
    return barrier;
  }

  /** A subscriber only listens, so it would never notice that its socket is dead. */
  private checkAlive(link: Link): void {
    link.heardAt = now();
    link.answered(link.redis.ping()).catch(ignore);
  }

  private linkFor(channel: string): Link | undefined {
    const { topology } = this.links;
    const address = topology.masterOf(topology.slotOf(channel));
    if (address === undefined) return undefined;
    const link = this.links.get('messages', address);
    if (!this.wired.has(link)) this.wire(link);
    return link;
  }

  private isSharded(link: Link): boolean {
    return this.links.topology.clustered && !this.unsharded.has(link);
  }

  private wire(link: Link): void {
    this.wired.add(link);
    const deliver = (channel: string, message: string): void => {
      const subscription = this.subscriptions.get(channel);
      if (subscription?.link === link) notify(subscription, message);
    };
    link.redis.on('message', deliver).on('smessage', deliver);
    // Redis drops the subscriptions of a slot that moves. Starting afresh finds the new owner.
    link.redis.on('moved', () => link.close('a slot moved'));
    link.onClose(() => {
      for (const subscription of this.subscriptions.values()) {
        if (subscription.link !== link) continue;
        const wasLive = subscription.live;
        subscription.link = undefined;
        subscription.live = false;
        if (wasLive) notify(subscription, undefined);
      }
    });
  }

  private async subscribe(channel: string, subscription: Subscription, link: Link): Promise<void> {
    this.unsubscribe(channel, subscription);
    subscription.link = link;
    await link.dialled;
    if (subscription.link !== link) return;
    const sharded = this.isSharded(link);
    try {
      await this.change(link, sharded ? 'ssubscribe' : 'subscribe', channel);
    } catch (error) {
      if (subscription.link !== link) return;
      subscription.link = undefined;
      const { message: reason, kind } = Setback.of(error);
      if (sharded && reason.includes('unknown command')) {
        this.unsharded.add(link);
        return this.subscribe(channel, subscription, link);
      }
      if (kind === 'refused') {
        this.wasRefused = true;
        this.log.warnOnce('subscribe', `Redis refused a subscription, so waiters poll: ${reason}`);
      }
      return;
    }
    if (subscription.link !== link) return;
    subscription.live = true;
    notify(subscription, undefined);
  }

  private unsubscribe(channel: string, subscription: Subscription): void {
    const { link } = subscription;
    subscription.link = undefined;
    subscription.live = false;
    if (link?.state === 'ready')
      this.change(link, this.isSharded(link) ? 'sunsubscribe' : 'unsubscribe', channel).catch(ignore);
  }

  /** Thousands of lines may come or go in one turn of the event loop. Sharded channels cannot share a command. */
  private change(link: Link, verb: Change['verb'], channel: string): Promise<unknown> {
    let change = this.unsentChanges.get(link);
    if (
      change?.verb !== verb ||
      change.channels.length === MAX_CHANNELS ||
      this.isSharded(link) ||
      this.wasRefused
    ) {
      const channels: string[] = [];
      const done = nextTurn().then(() => {
        this.unsentChanges.delete(link);
        return link.answered(link.redis[verb](...channels));
      });
      this.unsentChanges.set(link, (change = { verb, channels, done }));
    }
    change.channels.push(channel);
    return change.done;
  }
}

function notify(subscription: Subscription, message: string | undefined): void {
  for (const listener of subscription.listeners) listener(message);
}

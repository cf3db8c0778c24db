import { setImmediate as nextTurn } from 'node:timers/promises';
import { ignore, now } from '../clock.js';
import type { Log } from '../log.js';
import { SendFailure } from './failures.js';
import type { Connection } from './connection.js';
import type { Connections } from './connections.js';

/** Gets each message, and `undefined` whenever messages may have been missed. */
export type Listener = (message: string | undefined) => void;

interface Subscription {
  readonly listeners: Set<Listener>;
  connection: Connection | undefined;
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

/** Delivers wake-up messages. Some may be lost, so listeners also poll, and each poll restores the subscription. */
export class Subscriber {
  private readonly subscriptions = new Map<string, Subscription>();
  private readonly wired = new WeakSet<Connection>();
  private readonly unsentBarriers = new Map<Connection, Promise<void>>();
  private readonly unsentChanges = new Map<Connection, Change>();
  /** Connections to Redis 6.2, which has no sharded channels. A later server at the same address may have them. */
  private readonly unsharded = new WeakSet<Connection>();
  /** Redis refuses a whole command for one forbidden channel. */
  private wasRefused = false;

  constructor(
    private readonly connections: Connections,
    private readonly log: Log,
  ) {}

  /** Adds the listener if it is new, and subscribes if the channel's current master has not been asked. */
  listen(channel: string, listener: Listener): void {
    let subscription = this.subscriptions.get(channel);
    if (subscription === undefined) {
      subscription = { listeners: new Set(), connection: undefined, live: false, linger: undefined };
      this.subscriptions.set(channel, subscription);
    }
    const isNew = !subscription.listeners.has(listener);
    subscription.listeners.add(listener);
    const connection = this.connectionFor(channel);
    if (connection !== undefined && connection !== subscription.connection)
      void this.subscribe(channel, subscription, connection);
    else if (isNew && subscription.live) listener(undefined);
    if (connection?.state === 'ready' && now() - connection.heardAt > QUIET) this.checkAlive(connection);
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
    const connection = this.subscriptions.get(channel)?.connection;
    if (connection === undefined) return Promise.resolve();
    let barrier = this.unsentBarriers.get(connection);
    if (barrier === undefined) {
      barrier = connection.dialled.then(() => {
        this.unsentBarriers.delete(connection);
        return connection.redis.ping().then(ignore, ignore);
      });
      this.unsentBarriers.set(connection, barrier);
    }
    return barrier;
  }

  /** A subscriber only listens, so it would never notice that its socket is dead. */
  private checkAlive(connection: Connection): void {
    connection.heardAt = now();
    connection.answered(connection.redis.ping()).catch(ignore);
  }

  private connectionFor(channel: string): Connection | undefined {
    const { topology } = this.connections;
    const address = topology.masterOf(topology.slotOf(channel));
    if (address === undefined) return undefined;
    const connection = this.connections.get('messages', address);
    if (!this.wired.has(connection)) this.wire(connection);
    return connection;
  }

  private isSharded(connection: Connection): boolean {
    return this.connections.topology.clustered && !this.unsharded.has(connection);
  }

  private wire(connection: Connection): void {
    this.wired.add(connection);
    const deliver = (channel: string, message: string): void => {
      const subscription = this.subscriptions.get(channel);
      if (subscription?.connection === connection) notify(subscription, message);
    };
    connection.redis.on('message', deliver).on('smessage', deliver);
    // Redis drops the subscriptions of a slot that moves. Starting afresh finds the new owner.
    connection.redis.on('moved', () => connection.close('a slot moved'));
    connection.onClose(() => {
      for (const subscription of this.subscriptions.values()) {
        if (subscription.connection !== connection) continue;
        const wasLive = subscription.live;
        subscription.connection = undefined;
        subscription.live = false;
        if (wasLive) notify(subscription, undefined);
      }
    });
  }

  private async subscribe(
    channel: string,
    subscription: Subscription,
    connection: Connection,
  ): Promise<void> {
    this.unsubscribe(channel, subscription);
    subscription.connection = connection;
    await connection.dialled;
    if (subscription.connection !== connection) return;
    const sharded = this.isSharded(connection);
    try {
      await this.change(connection, sharded ? 'ssubscribe' : 'subscribe', channel);
    } catch (error) {
      if (subscription.connection !== connection) return;
      subscription.connection = undefined;
      const { message: reason, kind } = SendFailure.of(error);
      if (sharded && reason.includes('unknown command')) {
        this.unsharded.add(connection);
        return this.subscribe(channel, subscription, connection);
      }
      if (kind === 'refused') {
        this.wasRefused = true;
        this.log.warnOnce('subscribe', `Redis refused a subscription, so waiters poll: ${reason}`);
      }
      return;
    }
    if (subscription.connection !== connection) return;
    subscription.live = true;
    notify(subscription, undefined);
  }

  private unsubscribe(channel: string, subscription: Subscription): void {
    const { connection } = subscription;
    subscription.connection = undefined;
    subscription.live = false;
    if (connection?.state === 'ready')
      this.change(connection, this.isSharded(connection) ? 'sunsubscribe' : 'unsubscribe', channel).catch(
        ignore,
      );
  }

  /** Thousands of wait queues may come or go in one turn of the event loop. Sharded channels cannot share a command. */
  private change(connection: Connection, verb: Change['verb'], channel: string): Promise<unknown> {
    let change = this.unsentChanges.get(connection);
    if (
      change?.verb !== verb ||
      change.channels.length === MAX_CHANNELS ||
      this.isSharded(connection) ||
      this.wasRefused
    ) {
      const channels: string[] = [];
      const done = nextTurn().then(() => {
        this.unsentChanges.delete(connection);
        return connection.answered(connection.redis[verb](...channels));
      });
      this.unsentChanges.set(connection, (change = { verb, channels, done }));
    }
    change.channels.push(channel);
    return change.done;
  }
}

function notify(subscription: Subscription, message: string | undefined): void {
  for (const listener of subscription.listeners) listener(message);
}

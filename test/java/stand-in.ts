import { randomUUID } from 'node:crypto';
import type { Redis } from 'ioredis';
import { quiet } from '../support/nodes.js';
import type { Topology } from '../support/topologies.js';
import { SCRIPTS } from './stand-in.lua.js';

type ScriptName = keyof typeof SCRIPTS;
export type JavaLockKind = 'lock' | 'fenced' | 'fair' | 'read' | 'write';

interface Channel {
  name: string;
  /** How many blocked threads of one client a message wakes. */
  wakes(message: number): number;
}

interface Subscription {
  ready: Promise<Redis>;
  threads: number;
  sleepers: (() => void)[];
  /** Wake-ups that came while no thread was asleep. */
  banked: number;
}

const LOCKS = {
  lock: ['redisson_lock__channel', 'lock', 'unlock'],
  fenced: ['redisson_lock__channel', 'fencedLock', 'unlock'],
  fair: ['redisson_lock__channel', 'fairLock', 'fairUnlock'],
  read: ['redisson_rwlock', 'readLock', 'readUnlock'],
  write: ['redisson_rwlock', 'writeLock', 'writeUnlock'],
} as const;

const tagOf = (name: string) => (name.includes('{') ? name : `{${name}}`);

/**
 * Stands in for one Java Redisson client. Its waiters wake only by message, where Java's lock waiters
 * also retry when the holder's TTL ends, so a wait that ends here proves that a message came.
 */
export class JavaClient {
  private readonly id = randomUUID();
  private readonly subscriptions = new Map<string, Subscription>();
  private threads = 0;

  private constructor(
    private readonly topology: Topology,
    readonly sharded: boolean,
  ) {}

  static async connect(topology: Topology): Promise<JavaClient> {
    const [master] = await topology.masters();
    const knowsShards = await master!.admin.call('PUBSUB', 'SHARDNUMSUB').then(
      () => true,
      () => false,
    );
    return new JavaClient(topology, knowsShards && topology.options.cluster !== undefined);
  }

  /** How many threads are blocked until a message comes. */
  get sleepers(): number {
    return [...this.subscriptions.values()].reduce((sum, { sleepers }) => sum + sleepers.length, 0);
  }

  async close(): Promise<void> {
    for (const { ready } of this.subscriptions.values()) (await ready).disconnect();
  }

  /** Stands for a new thread, unless one is named. Locking gives a fenced lock's token, else 1. */
  lock(kind: JavaLockKind, name: string, { lease = 30_000, thread = ++this.threads } = {}) {
    const [family, enter, leave] = LOCKS[kind];
    const channel: Channel = {
      name: `${family}:${tagOf(name)}`,
      wakes: (message) => (message === 0 ? 1 : message === 1 ? Infinity : 0),
    };
    const attempt = () => this.run(enter, name, channel, lease, thread);
    return {
      tryLock: async () => (await attempt()) > 0,
      lock: () => this.wait(channel, attempt),
      unlock: () => this.run(leave, name, channel, lease, thread),
    };
  }

  semaphore(name: string) {
    const channel: Channel = { name: `redisson_sc:${tagOf(name)}`, wakes: (free) => free };
    return {
      trySetPermits: async (permits: number) => (await this.run('trySetPermits', name, channel, permits)) > 0,
      tryAcquire: async () => (await this.run('acquire', name, channel, 1)) > 0,
      acquire: () => this.wait(channel, () => this.run('acquire', name, channel, 1)),
      release: (permits = 1) => this.run('release', name, channel, permits),
    };
  }

  latch(name: string) {
    const channel: Channel = {
      name: `redisson_countdownlatch__channel__{${name}}`,
      wakes: (message) => (message === 0 ? Infinity : 0),
    };
    return {
      trySetCount: async (count: number) => (await this.run('trySetCount', name, channel, count)) > 0,
      countDown: () => this.run('countDown', name, channel),
      delete: () => this.run('deleteLatch', name, channel),
      await: () => this.wait(channel, () => this.run('isOpen', name, channel)),
      /** A count-down and a new count with no moment between them in which to look. */
      countDownAndSet: (count: number) =>
        this.topology.admin
          .multi()
          .eval(...this.command('countDown', name, channel, 0, 0))
          .eval(...this.command('trySetCount', name, channel, count, 0))
          .exec(),
    };
  }

  private command(script: ScriptName, name: string, channel: Channel, amount: number, thread: number) {
    const args = [this.sharded ? 'SPUBLISH' : 'PUBLISH', tagOf(name), `${this.id}:${thread}`, amount];
    return [SCRIPTS[script], 2, name, channel.name, ...args] as const;
  }

  private async run(script: ScriptName, name: string, channel: Channel, amount = 0, thread = 0) {
    const reply = await this.topology.admin.eval(...this.command(script, name, channel, amount, thread));
    if (reply === -1) throw new Error(`IllegalMonitorStateException: ${name} is not held by this thread`);
    return reply as number;
  }

  /** Attempt, subscribe, attempt, and then one attempt for each wake-up. */
  private async wait(channel: Channel, attempt: () => Promise<number>): Promise<number> {
    let result = await attempt();
    if (result > 0) return result;
    const subscription = this.subscriptions.get(channel.name) ?? this.subscribe(channel);
    subscription.threads++;
    const connection = await subscription.ready;
    while ((result = await attempt()) === 0) {
      if (subscription.banked > 0) subscription.banked--;
      else await new Promise<void>((resolve) => subscription.sleepers.push(resolve));
    }
    if (--subscription.threads === 0) {
      this.subscriptions.delete(channel.name);
      connection.disconnect();
    }
    return result;
  }

  private subscribe(channel: Channel): Subscription {
    const hear = (_: string, message: string) => {
      // Java cannot decode anything but an integer.
      if (!/^-?\d+$/.test(message)) return;
      const count = Math.min(channel.wakes(Number(message)), subscription.threads);
      for (let woken = 0; woken < count; woken++) {
        const sleeper = subscription.sleepers.shift();
        if (sleeper) sleeper();
        else subscription.banked++;
      }
    };
    const ready = this.topology.masterOf(channel.name).then(async ({ admin }) => {
      const connection = quiet(admin.duplicate()).on(this.sharded ? 'smessage' : 'message', hear);
      await (this.sharded ? connection.ssubscribe(channel.name) : connection.subscribe(channel.name));
      return connection;
    });
    const subscription: Subscription = { ready, threads: 0, sleepers: [], banked: 0 };
    this.subscriptions.set(channel.name, subscription);
    return subscription;
  }
}

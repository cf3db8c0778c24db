import { Command, type Redis, type RedisOptions } from 'ioredis';
import { Alarm, ignore, now } from '../clock.js';
import { isRefusal, reasonOf, type SendFailure } from './failures.js';

/**
 * Whatever the user configured, our connections neither queue, resend nor rewrite commands.
 * Resending is decided in `Batch`, which knows the caller's deadline.
 */
export const PLAIN_CONNECTION: RedisOptions = {
  lazyConnect: true,
  retryStrategy: null,
  reconnectOnError: null,
  enableOfflineQueue: false,
  enableAutoPipelining: false,
  enableReadyCheck: false,
  commandTimeout: undefined,
  socketTimeout: undefined,
  disconnectTimeout: 50,
  keyPrefix: '',
  stringNumbers: false,
  readOnly: false,
  protocol: 2,
  replyMapping: 'legacy',
  maintNotifications: 'disabled',
};

const MAX_REDIAL_DELAY = 250;
const AS_TEXT = { replyEncoding: 'utf8' } as const;

/** One socket to one server. It is never reconnected, so what is known about it stays true. */
export class Connection {
  state: 'connecting' | 'ready' | 'closed' = 'connecting';
  /** Resolves once it is ready or has failed to connect. */
  readonly dialled: Promise<void>;
  /** Why this connection closed, or else why the one before it did. */
  reason: string | undefined;
  /** How many connections to this server have failed since one last worked. */
  failures: number;
  heardAt = now();
  /** Until this time a blocking command is running, so silence is no sign of a dead socket. */
  blockedUntil = 0;
  /** When its server's role and settings are due to be read again. */
  inspectAt = Infinity;
  /** The refusal of `durable` operations, if its server may evict keys. */
  eviction: SendFailure | undefined;
  /** It serves one request at a time, which may therefore block. */
  mayBlock = false;
  readonly loadedScripts = new Set<string>();
  private readonly closeListeners: (() => void)[] = [];
  private endDialling: () => void = ignore;
  private alarm: Alarm;

  /**
   * @param prepare Runs before it connects, and may reject.
   * @param inspect Runs once it has connected, in the round trip of its first PING, and may reject.
   */
  constructor(
    readonly redis: Redis,
    private readonly timeout: number,
    previous?: Connection,
    private readonly prepare?: (redis: Redis) => Promise<void>,
    private readonly inspect?: (connection: Connection) => Promise<void>,
  ) {
    this.failures = previous?.failures ?? 0;
    this.reason = previous?.reason;
    this.dialled = new Promise((resolve) => (this.endDialling = resolve));
    // Any error is fatal: after a failed SELECT, for one, ioredis would carry on in database 0.
    redis.on('error', (error) => this.close(reasonOf(error)));
    redis.on('end', () => this.close('the connection was closed'));
    const delay = Math.min(MAX_REDIAL_DELAY, 10 * Math.max(0, this.failures - 1) ** 2);
    this.alarm = new Alarm(now() + delay, () => void this.dial());
  }

  /** Whether the server looks gone, rather than one connection having been cut. */
  get isDown(): boolean {
    return this.state !== 'ready' && this.failures > 2;
  }

  /** For a connection that only tests reachability: closes it, and resolves to the reason if it did not come up. */
  async probe(): Promise<string | undefined> {
    await this.dialled;
    const { reason } = this;
    this.close('the probe is over');
    return reason;
  }

  /** Like `redis.call`, without its costly flattening and conversion of the arguments. */
  send(name: string, words: string[]): Promise<unknown> {
    const command = new Command(name, undefined, AS_TEXT);
    command.args = words;
    const reply = this.redis.sendCommand(command) as Promise<unknown>;
    // It is written or refused by now. V8 comes to put ioredis's queue entries in the old generation, and each would
    // keep its words alive until a full collection.
    command.args = [];
    return reply;
  }

  onClose(listener: () => void): void {
    this.closeListeners.push(listener);
  }

  /** Closes the connection if a command sent outside any `Batch` goes unanswered. */
  answered<Reply>(command: Promise<Reply>): Promise<Reply> {
    const alarm = new Alarm(now() + this.timeout, () => this.closeAsSilent(this.timeout));
    return command.finally(() => alarm.cancel());
  }

  closeAsSilent(millis: number): void {
    if (this.state !== 'closed') this.failures += 2;
    this.reset(`no answer within ${millis} ms`);
  }

  reset(reason: string): void {
    const { stream } = this.redis;
    // After a plain close the kernel goes on retransmitting, and the commands would run when the network heals.
    // But Node never closes a socket that is reset while it shuts down, and then spins at exit.
    const isOpen = this.state === 'ready' && stream.writable;
    if (isOpen && stream.remotePort !== undefined && !('encrypted' in stream)) stream.resetAndDestroy();
    this.close(reason);
  }

  /** The server is at fault rather than the socket, so the next connection is not dialled at once. */
  closeAsUnfit(reason: string): void {
    if (this.state !== 'closed') this.failures += 2;
    this.close(reason);
  }

  close(reason: string): void {
    if (this.state === 'closed') return;
    this.state = 'closed';
    this.reason = reason;
    this.failures++;
    this.alarm.cancel();
    this.redis.disconnect();
    // Ending the stream politely would first send what is still buffered.
    this.redis.stream?.destroy();
    this.endDialling();
    for (const listener of this.closeListeners) listener();
  }

  private async dial(): Promise<void> {
    this.alarm = new Alarm(now() + this.timeout, () => this.closeAsSilent(this.timeout));
    try {
      await this.prepare?.(this.redis);
      if (this.state !== 'connecting') return;
      await this.redis.connect();
      // Node buffers each reply for a tick unless a listener was added with `on`, and ioredis uses `prependListener`.
      this.redis.stream.on('data', ignore);
      // The answer proves that AUTH and SELECT, sent before it, were accepted.
      const ping = this.redis.ping().catch((error: Error) => {
        if (!isRefusal(error) || !error.message.startsWith('NOPERM')) throw error;
      });
      await Promise.all([ping, this.inspect?.(this)]);
    } catch (error) {
      return this.close(reasonOf(error));
    }
    if (this.state !== 'connecting') return;
    this.alarm.cancel();
    this.state = 'ready';
    this.failures = 0;
    this.reason = undefined;
    this.heardAt = now();
    this.endDialling();
  }
}

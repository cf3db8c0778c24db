import { Redis, type RedisOptions } from 'ioredis';
import { ignore, now } from '../core/clock.js';
import { quote } from '../core/errors.js';
import { isRefusal, SendFailure } from '../core/redis/failures.js';
import { Connection, PLAIN_CONNECTION } from '../core/redis/connection.js';

/** A connection that has been quiet for longer may have been dropped, and finding out would take too long. */
const MAX_IDLE = 1000;
const RECONNECT_DELAY = 1000;
/** The first comes before a replica is promoted, from the sentinel that leads the failover. */
const EVENTS = ['+elected-leader', '+promoted-slave', '+switch-master'];
const PROMOTING = ['select_slave', 'send_slaveof_noone', 'wait_promotion'];

/** What one sentinel knows. Addresses are as it announces them. */
export interface View {
  readonly master: string;
  /** Grows with each failover. */
  readonly epoch: number;
  /** It is turning a replica into the master, and cannot name it yet. */
  readonly isPromoting: boolean;
  readonly peers: string[];
  /** Its user may ask only for the address, so a failover that is under way would not show. */
  readonly isPartial: boolean;
}

/** The connections to one sentinel. */
export class Sentinel {
  /** When a lookup last ended without it, unless it has answered since. */
  missedAt = -Infinity;
  private readonly events: Redis;
  private connection: Connection | undefined;

  /** @param onFailoverEvent Called when a failover moves on, or may have. */
  constructor(
    private readonly options: RedisOptions,
    private readonly timeout: number,
    onFailoverEvent: () => void,
  ) {
    const events = (this.events = new Redis({
      ...options,
      ...PLAIN_CONNECTION,
      autoResubscribe: false,
      retryStrategy: () => RECONNECT_DELAY,
    }));
    events.on('error', ignore).on('message', onFailoverEvent);
    events.on('ready', () => void events.subscribe(...EVENTS).then(onFailoverEvent, ignore));
    events.connect().catch(ignore);
  }

  async viewOf(name: string): Promise<View> {
    if (this.connection?.state === 'ready' && now() - this.connection.heardAt > MAX_IDLE)
      this.connection.close('it was idle');
    if (this.connection === undefined || this.connection.state === 'closed')
      this.connection = new Connection(
        new Redis({ ...this.options, ...PLAIN_CONNECTION }),
        this.timeout,
        this.connection,
      );
    const { connection } = this;
    await connection.dialled;
    if (connection.state === 'closed') throw SendFailure.from(connection.reason!, 'outage');

    const ask = <Reply>(question: string): Promise<Reply> =>
      connection.redis.call('SENTINEL', question, name) as Promise<Reply>;
    let isPartial = false;
    const orNothing = (error: unknown): never[] => {
      if (!isRefusal(error)) throw error;
      isPartial = true;
      return [];
    };
    const [address, master, peers] = await connection.answered(
      Promise.all([
        ask<string[] | null>('GET-MASTER-ADDR-BY-NAME'),
        ask<string[]>('MASTER').catch(orNothing).then(toFields),
        ask<string[][]>('SENTINELS').catch(orNothing),
      ]),
    );
    connection.heardAt = now();
    if (address === null) throw new SendFailure('outage', `the sentinel knows no master ${quote(name)}`);
    this.missedAt = -Infinity;
    return {
      master: address.join(':'),
      epoch: Number(master['config-epoch'] ?? 0),
      isPartial,
      isPromoting: PROMOTING.includes(master['failover-state']!),
      peers: peers
        .map(toFields)
        .flatMap(({ ip, port, flags }) => (flags!.includes('s_down') ? [] : `${ip}:${port}`)),
    };
  }

  close(): void {
    this.connection?.close('the client is closed');
    this.events.disconnect();
  }
}

function toFields(words: string[]): Partial<Record<string, string>> {
  return Object.fromEntries(words.flatMap((word, index) => (index % 2 ? [] : [[word, words[index + 1]]])));
}

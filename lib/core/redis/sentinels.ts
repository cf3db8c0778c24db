import { Redis, type RedisOptions, type SentinelAddress } from 'ioredis';
import { Link, PLAIN_CONNECTION } from './link.js';

/** A silent sentinel delays a link's first grant by this much. */
const SENTINEL_TIMEOUT = 500;

/**
 * Whether a failover away from the link's server is under way. Only the sentinel that leads it knows
 * before it is over, so all are asked. One that cannot be reached is taken to say no.
 */
export async function isFailingOver(master: Link, options: RedisOptions): Promise<boolean> {
  const [info, ...views] = await Promise.all([
    master.redis.info('server'),
    ...options.sentinels!.map((sentinel) => viewOf(sentinel, options)),
  ]);
  return views.some((view) => {
    const field = (name: string): string => view[view.indexOf(name) + 1] ?? '';
    return field('flags').includes('failover_in_progress') && info.includes(`run_id:${field('runid')}\r`);
  });
}

/** What one sentinel knows of the master, as alternating fields and values. */
async function viewOf(sentinel: Partial<SentinelAddress>, options: RedisOptions): Promise<string[]> {
  const redis = new Redis({
    ...PLAIN_CONNECTION,
    host: sentinel.host ?? '127.0.0.1',
    port: sentinel.port ?? 26_379,
    family: sentinel.family ?? options.family,
    username: options.sentinelUsername,
    password: options.sentinelPassword,
    tls: options.sentinelTLS,
  });
  const link = new Link(redis, SENTINEL_TIMEOUT, undefined);
  try {
    await link.dialled;
    return (await link.answered(redis.call('SENTINEL', 'MASTER', options.name!))) as string[];
  } catch {
    return [];
  } finally {
    link.close('it has answered');
  }
}

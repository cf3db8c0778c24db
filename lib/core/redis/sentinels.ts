import { Redis, type RedisOptions, type SentinelAddress } from 'ioredis';
import { Link, PLAIN_CONNECTION } from './link.js';

/** A silent sentinel delays a link's first grant by this much. */
const SENTINEL_TIMEOUT = 500;
const MASTER_TIMEOUT = 2000;

type View = Partial<Record<'flags' | 'runid' | 'config-epoch', string>>;

/**
 * Whether a failover away from the link's server is under way, or over. Only the sentinel that leads
 * it knows before it ends, so all are asked. One that cannot be reached has no say.
 */
export async function isFailingOver(master: Link, options: RedisOptions): Promise<boolean> {
  const [info, ...views] = await Promise.all([
    master.redis.info('server'),
    ...options.sentinels!.map((sentinel) => viewOf(sentinel, options)),
  ]);
  const isThisServer = ({ runid }: View): boolean => info.includes(`run_id:${runid}\r`);
  const isFailing = ({ flags }: View): boolean => flags!.includes('failover_in_progress');
  if (views.some((view) => isThisServer(view) && isFailing(view))) return true;

  const epochOf = (view: View): number => Number(view['config-epoch'] ?? -1);
  const epoch = Math.max(...views.map(epochOf));
  const current = views.filter((view) => epochOf(view) === epoch && view.flags !== undefined);
  if (current.length === 0 || current.some(isThisServer)) return false;
  if (current.some((view) => (view.runid === '' ? isFailing(view) : !view.flags!.includes('s_down'))))
    return true;

  // For up to ten seconds after a switch they know no run id, and that of a master which they cannot
  // reach may be from before a restart. Even a new link may have been sent to the old master.
  const sentinel = options.sentinels![views.indexOf(current[0]!)]!;
  return !isThisServer({ runid: await runIdNamedBy(sentinel, options) });
}

/** The run id of the server that one sentinel gives out as the master, if it can be reached. */
async function runIdNamedBy(
  sentinel: Partial<SentinelAddress>,
  options: RedisOptions,
): Promise<string | undefined> {
  const redis = new Redis({
    ...options,
    ...PLAIN_CONNECTION,
    sentinels: [sentinel],
    updateSentinels: false,
    failoverDetector: false,
    sentinelRetryStrategy: () => null,
    // Closing the link does not end a lookup that is under way.
    sentinelCommandTimeout: MASTER_TIMEOUT,
  });
  const link = new Link(redis, MASTER_TIMEOUT, undefined);
  try {
    await link.dialled;
    return /^run_id:(\w+)/m.exec(await link.answered(redis.info('server')))?.[1];
  } catch {
    return undefined;
  } finally {
    link.close('it has answered');
  }
}

/** What one sentinel knows of the master. */
async function viewOf(sentinel: Partial<SentinelAddress>, options: RedisOptions): Promise<View> {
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
    const words = (await link.answered(redis.call('SENTINEL', 'MASTER', options.name!))) as string[];
    return Object.fromEntries(
      words.flatMap((word, index) => (index % 2 === 0 ? [[word, words[index + 1]]] : [])),
    );
  } catch {
    return {};
  } finally {
    link.close('it has answered');
  }
}

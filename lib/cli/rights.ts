import type { Redis } from 'ioredis';
import { reasonOf } from '../core/redis/failures.js';

/** Every command that the library sends or its scripts call, by how many arguments it needs after a key. */
const KEYED_COMMANDS = [
  'decr exists get hgetall hlen hrandfield lpop mget pttl type zcard zrandmember',
  'blpop decrby hdel hexists hget hmget incrby lindex lpush pexpire pexpireat publish spublish zrem zscore',
  'hset zadd zcount zincrby zrange zrangebyscore zremrangebyrank zremrangebyscore',
];

/** A harmless use of each command. The key holds a text by then, so most fail once their right has been checked. */
function trialsOn(key: string): string[][] {
  return [
    ['set', key, 'x', 'PX', '5000'],
    ...KEYED_COMMANDS.flatMap((names, count) =>
      names.split(' ').map((name) => [name, key, ...Array<string>(count).fill('x')]),
    ),
    ['unlink', key],
    ['del', key],
    ['eval', 'return 1', '0'],
    ['evalsha', 'x', '0'],
    ['scan', 'x'],
    ['select', 'x'],
    ['wait', '0', '1'],
    ['info', 'replication'],
    ['cluster', 'slots'],
    ['pubsub', 'channels', key],
    ['asking'],
    ['time'],
    ['ping'],
    ['unsubscribe', key],
    ['sunsubscribe', key],
    ['subscribe', key],
    ['ssubscribe', key],
  ];
}

function ruleFor([name, argument]: string[]): string {
  return name === 'cluster' ? `+${name}|${argument}` : `+${name}`;
}

/** The least that an ACL user needs, apart from keys and channels. */
export const COMMAND_RULES = trialsOn('').map(ruleFor).sort();

/** The ACL rules that the connection's user lacks. It tries them on `key`, over a connection of its own. */
export async function missingRules(original: Redis, key: string, prefix: string): Promise<string[]> {
  const redis = original.duplicate().on('error', () => {});
  const missing = new Set<string>();
  const pattern = `${prefix.replace(/[\\*?[\]]/g, '\\$&')}*`;
  try {
    await redis.connect();
    for (const trial of trialsOn(key)) {
      const reason = await redis.call(trial[0]!, trial.slice(1)).then(() => '', reasonOf);
      if (!reason.startsWith('NOPERM')) continue;
      if (/to run the/.test(reason)) missing.add(ruleFor(trial));
      else missing.add((/channel/.test(reason) ? '&' : '~') + pattern);
    }
  } finally {
    redis.disconnect();
  }
  return [...missing].sort();
}

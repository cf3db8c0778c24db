import { expect, test } from '@jest/globals';
import { LockLostError, RedisUnavailableError } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from './use-redis.js';

const redis = useRedis('standalone');

const PLAIN = 'redisson_lock__channel:{a}';
const READ_WRITE = 'redisson_rwlock:{a}';

async function clientWith(...rules: string[]) {
  await redis.admin.call('ACL', 'SETUSER', 'app', 'reset', 'on', '>secret', '+@all', ...rules);
  return redis.client({ url: `redis://app:secret@127.0.0.1:${redis.topology.port}` });
}

test.each([
  { when: 'nobody listens', rules: ['~*', '&*'], channels: [], makesWay: false },
  { when: 'both channels are heard', rules: ['~*', '&*'], channels: [PLAIN, READ_WRITE], makesWay: false },
  { when: 'only one channel is heard', rules: ['~*', '&*'], channels: [PLAIN], makesWay: true },
  { when: 'both messages are refused', rules: ['~*', 'resetchannels'], channels: [], makesWay: false },
  { when: 'one is refused', rules: ['~*', 'resetchannels', `&${PLAIN}`], channels: [], makesWay: false },
  {
    when: "Java's keys are out of reach",
    rules: ['~a', '~nestjs-redisson:*', '&*'],
    channels: [READ_WRITE],
    makesWay: true,
  },
])('a release with nobody queued makes way for Java only if it waits: $when', async (row) => {
  const hold = await (await clientWith(...row.rules)).getLock('a').lock();
  const subscriber = redis.admin.duplicate();
  try {
    const heard: string[] = [];
    subscriber.on('message', (channel: string) => heard.push(channel));
    for (const channel of row.channels) await subscriber.subscribe(channel);
    await redis.admin.config('RESETSTAT');
    await hold.release();
    expect(await redis.admin.exists('a')).toBe(0);
    // The mark for Java lapses too soon to be read.
    expect((await redis.admin.info('commandstats')).includes('cmdstat_zadd')).toBe(row.makesWay);
    await until(() => heard.length === row.channels.length);
    expect(heard).toEqual(row.channels);
  } finally {
    await subscriber.quit();
  }
});

test('a release that finds other data under its name reports a loss, and leaves the data', async () => {
  const hold = await redis.client().getLock('a').lock();
  await redis.admin.set('a', 'data');
  await expect(hold.release()).rejects.toThrow(LockLostError);
  expect(await redis.admin.get('a')).toBe('data');
});

test('a release that may not read its lock reports the refusal, not a loss', async () => {
  const hold = await (await clientWith('~*', '&*')).getLock('a').lock();
  await redis.admin.call('ACL', 'SETUSER', 'app', '-hexists');
  await expect(hold.release()).rejects.toThrow(RedisUnavailableError);
  expect(await redis.admin.exists('a')).toBe(1);
});

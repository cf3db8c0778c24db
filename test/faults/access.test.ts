import { inspect } from 'node:util';
import { describe, expect, test } from '@jest/globals';
import { useRedis } from '../support/use-redis.js';
import { callEverything, everyCall, failureOf } from './primitives.js';
import { subscribed, waiting } from './watch.js';

const password = 'default-secret';
// Redis 6.2 counts all of CLUSTER as administration.
const rules = ['~*', '&*', '+@all', '-@admin', '+cluster|slots', '+cluster|info'];
const user = { username: 'app', password: 'app-secret', rules };

describe.each(['standalone', 'sentinel', 'cluster'] as const)('on %s', (topology) => {
  describe.each([
    { access: 'a password', options: { password } },
    { access: 'an ACL user over TLS', options: { password, user, tls: true } },
  ])('with $access', ({ options }) => {
    const env = useRedis(topology, options);
    const secret = options.user?.password ?? password;
    const optionsWith = (from: string | RegExp, to: string) =>
      JSON.parse(JSON.stringify(env.options).replace(from, to));

    test('every connection gets in: for scripts, for messages and for ordinary commands', async () => {
      const client = env.client();
      await client.connect();
      expect(await callEverything(client, 'name')).toEqual(everyCall('ok'));
      expect(await client.redis.set('plain', 'value')).toBe('OK');

      const hold = await env.client().getLock('awaited').lock();
      const waiter = await waiting('awaited', () => client.getLock('awaited').lock());
      const { admin } = await env.topology.masterOf('awaited');
      await subscribed(admin, 'awaited');
      await hold.release();
      expect((await waiter.outcome).held).toBe(true);
      expect(env.logs).toEqual([]);
    });

    test('a wrong password is named as the cause, and never repeated', async () => {
      const failure = await failureOf(env.client(optionsWith(secret, 'wrong-secret')).connect());
      expect(failure).toMatchObject({
        code: 'REDIS_UNAVAILABLE',
        message: expect.stringContaining('WRONGPASS'),
      });
      expect(inspect([failure, env.logs], { depth: null, showHidden: true })).not.toContain('wrong-secret');
    });

    test('a missing password is named as the cause', async () => {
      const anonymous = optionsWith(/"(username|password)":"[^"]*"/g, '"connectionName":"anonymous"');
      await expect(env.client(anonymous).connect()).rejects.toThrow(/NOAUTH/);
    });

    if (options.tls) {
      test('a certificate that is not trusted is named as the cause', async () => {
        const distrustful = optionsWith(/"tls":\{[^}]*\}/, '"tls":{}');
        await expect(env.client(distrustful).connect()).rejects.toThrow(/certificate/);
      });
    }
  });
});

describe('a URL', () => {
  const awkward = { username: 'app', password: 'p@ss:w/rd#%' };
  const env = useRedis('standalone', { password, user: awkward });

  test('carries the user, an encoded password and the database', async () => {
    const url = `redis://app:${encodeURIComponent(awkward.password)}@127.0.0.1:${env.topology.port}/3`;
    await env.client({ url }).getLock('name').lock();
    expect(await env.admin.info('keyspace')).toMatch(/^# Keyspace\s+db3:/);
  });
});

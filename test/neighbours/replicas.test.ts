import { describe, expect, it } from '@jest/globals';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { NESTS, usePrograms } from './programs.js';

const redis = useRedis('standalone');
const count = async (key: string) => Number(await redis.admin.get(key));
const TERMINATED = [null, 'SIGTERM'];
const JOBS = 300;

describe.each(NESTS)('on Nest $version', (nest) => {
  const run = usePrograms(nest);

  async function startReplica(settings: object) {
    const program = run('replica', { port: redis.topology.port, ...settings });
    const url = (await program.line('listening')).split(' ')[1];
    return { ...program, ask: (path: string, init?: RequestInit) => fetch(url + path, init) };
  }

  it.each([false, true])(
    'SIGTERM fails none of the queued jobs (our module first: %s)',
    async (redissonFirst) => {
      const gate = await redis.client().getLock('stock').lock();
      const replicas = await Promise.all([JOBS, 0].map((jobs) => startReplica({ jobs, redissonFirst })));
      await until(async () => (await redis.admin.llen('bull:orders:active')) === 8);
      // Each replica has four jobs waiting for the lock, and more to fetch.
      replicas[0]!.child.kill('SIGTERM');
      await gate.release();
      expect(await replicas[0]!.ended).toEqual(TERMINATED);

      const ended = () =>
        Promise.all(['completed', 'failed'].map((state) => redis.admin.zcard(`bull:orders:${state}`)));
      await until(async () => (await ended()).reduce((a, b) => a + b) === JOBS, { timeout: 40_000 });
      expect(await ended()).toEqual([JOBS, 0]);
      expect(await count('sold')).toBe(JOBS);
      expect(await redis.admin.exists('stock')).toBe(0);
    },
  );

  describe.each(['Express', 'Fastify'])('with %s', (adapter) => {
    it('a request in flight at SIGTERM finishes, and those that cannot do not hold up the exit', async () => {
      const settings = { adapter, options: { shutdownTimeout: '2s' } };
      const [leaving, staying] = await Promise.all([startReplica(settings), startReplica(settings)]);
      const client = redis.client();
      await client.getLock('busy').lock();
      const responses = [
        leaving.ask('/late'),
        leaving.ask('/stuck'),
        leaving.ask('/buy/busy', { method: 'POST' }),
      ];
      await Promise.all([leaving.line('charged'), leaving.line('stuck')]);
      await until(async () => (await client.inspect('busy')).waiting === 1);

      leaving.child.kill('SIGTERM');
      const [late, stuck, waiting] = await Promise.all(responses);
      expect(await late!.text()).toBe('bought late');
      expect(await stuck!.json()).toMatchObject({ statusCode: 503, code: 'LOCK_LOST' });
      expect(await waiting!.json()).toMatchObject({ statusCode: 503, code: 'CLIENT_CLOSED' });
      expect(await leaving.ended).toEqual(TERMINATED);
      expect(await redis.admin.exists('late', 'stuck')).toBe(0);
      expect(await (await staying.ask('/buy/stuck', { method: 'POST' })).text()).toBe('bought stuck');
    });

    it('a limiter in a guard answers 429, and purchases whose callers have gone do not run', async () => {
      const replica = await startReplica({ adapter, options: { abortOnDisconnect: 'TRUE' } });
      expect((await replica.ask('/limited')).status).toBe(200);
      const refused = await replica.ask('/limited');
      expect([refused.status, Number(refused.headers.get('retry-after'))]).toEqual([
        429,
        expect.closeTo(3600, -3),
      ]);

      const client = redis.client();
      const hold = await client.getLock('tea').lock();
      const patience = new AbortController();
      const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{"count":1}' };
      const gone = [1, 2, 3].map(() => replica.ask('/buy/tea', { ...post, signal: patience.signal }));
      await until(() => replica.count('wait tea') === 3);
      patience.abort();
      await Promise.allSettled(gone);
      await until(() => replica.count('refused tea') === 3);
      const patient = replica.ask('/buy/tea', post);
      await hold.release();
      expect(await (await patient).text()).toBe('bought tea');
      expect(await count('bought')).toBe(1);
    });
  });
});

import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { type RedisServer, startRedis } from '../../tools/redis-server.js';
import { until } from '../support/until.js';
import { Shop, START_TIMEOUT } from './shop.js';

let server: RedisServer;
let shop: Shop;

beforeAll(async () => {
  server = await startRedis();
  shop = new Shop(server.url);
  await shop.printed();
}, START_TIMEOUT);

afterAll(async () => {
  await shop?.dispose();
  await server?.stop();
});

test('while the server at REDIS_URL is paused every route names the cause, and afterwards all carries on', async () => {
  expect(shop.redisHost).toBe(`127.0.0.1:${server.port}`);
  expect((await shop.call(0, 'POST /school-gate/open')).body).toMatchObject({ inside: 5, locked: false });

  process.kill(server.pid, 'SIGSTOP');
  try {
    const runs = ['double-write', 'cache-evict'].map((scenario, i) =>
      shop.call(i, 'POST /demo/scenarios', { scenario }),
    );
    const answers = await Promise.all([
      shop.call(0, 'GET /demo/state'),
      shop.call(0, 'POST /demo/flash-sale', { locked: true }),
      shop.call(0, 'POST /demo/stocktake', { shelf: 'jars' }),
      shop.call(1, 'GET /shipping-quote'),
      // It shares the caretaker's line, whose wait therefore fails too.
      shop.call(0, 'POST /school-gate/lock'),
    ]);
    expect(answers.map(({ status, body }) => [status, body.code])).toEqual(
      answers.map(() => [503, 'REDIS_UNAVAILABLE']),
    );
    for (const { body } of await Promise.all(runs))
      expect(body).toMatchObject({
        verdict: 'interrupted',
        summary: expect.stringMatching(/^Redis did not/),
      });
  } finally {
    process.kill(server.pid, 'SIGCONT');
  }

  for (const replica of [0, 1])
    await until(async () => (await shop.call(replica, 'GET /demo/state')).status === 200);
  expect((await shop.call(1, 'GET /demo/state')).body).toMatchObject({
    school: { inside: 5, locked: false },
    sales: { locked: { status: 'failed' } },
    stocktake: { subject: 'jars', status: 'failed' },
  });
  for (let i = 0; i < 5; i++) await shop.call(i, 'POST /school-gate/leave');
  await until(async () => (await shop.call(1, 'GET /school-gate')).body.locked);
  for (const scenario of ['cache-evict', 'crash-timeout'])
    expect((await shop.call(0, 'POST /demo/scenarios', { scenario })).body).toMatchObject({
      verdict: 'consistent',
    });
});

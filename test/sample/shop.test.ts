import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { Redis } from 'ioredis';
import { RedissonClient } from 'nestjs-redisson';
import { movesOf } from '../../sample-app/demo/scenarios/judgement.js';
import type { ScenarioResult } from '../../sample-app/demo/scenarios/scenario-runner.service.js';
import { type RedisServer, startRedis } from '../../tools/redis-server.js';
import { until } from '../support/until.js';
import { Shop, START_TIMEOUT } from './shop.js';

const PASSWORD = 'open-sesame';

let server: RedisServer;
let redis: Redis;
let client: RedissonClient;
let shop: Shop;

beforeAll(async () => {
  server = await startRedis({ args: ['--requirepass', PASSWORD] });
  const url = `redis://:${PASSWORD}@127.0.0.1:${server.port}`;
  redis = new Redis(url);
  await redis.set('not-the-samples', 'kept');
  shop = new Shop(url);
  await shop.printed();
  client = new RedissonClient({ url, keyPrefix: shop.keyPrefix });
}, START_TIMEOUT);

afterAll(async () => {
  await client?.close();
  await shop?.dispose();
  redis?.disconnect();
  await server?.stop();
});

const statuses = (answers: { status: number }[]) => answers.map(({ status }) => status).sort((a, b) => a - b);
const atOnce = <T>(length: number, call: (i: number) => Promise<T>) =>
  Promise.all(Array.from({ length }, (_, i) => call(i)));

test('the opening flash sale oversells with no lock, and sells exactly 50 with @Locked', () => {
  const [unguarded, locked] = shop.query<{ sold: number; stock: number }>(
    'SELECT count(*) AS sold, stock FROM orders JOIN products p ON p.id = product_id GROUP BY p.id ORDER BY p.id',
  );
  expect(unguarded!.sold).toBeGreaterThan(50);
  expect(locked).toEqual({ sold: 50, stock: 0 });
  expect(shop.output).toContain(`with no lock  200 orders for 50 items: sold ${unguarded!.sold}, oversold`);
  expect(shop.output).toContain('with @Locked  200 orders for 50 items: sold 50, none oversold');
});

describe('cache patterns', () => {
  /** Runs a scenario, and reads the prices from SQLite and Redis themselves. */
  async function run(scenario: string, { library = false } = {}) {
    const answer = await shop.call(0, 'POST /demo/scenarios', { scenario });
    expect(answer.status).toBe(201);
    const result: ScenarioResult = answer.body;
    const id = result.productId;
    const cached = library
      ? await client.getCache('products', { ttl: '1m' }).get(id)
      : JSON.parse((await redis.get(`${shop.keyPrefix}product-cache:${id}`))!);
    const prices = {
      database: shop.query<{ price: number }>('SELECT price FROM products WHERE id = ?', id)[0]!.price,
      cache: cached.price,
    };
    expect(prices).toEqual({ database: result.databasePrice, cache: result.cachedPrice });
    expect(new Set(result.lanes.map((lane) => lane.replica))).toEqual(new Set(['A', 'B']));
    const steps = (actor: string) => result.lanes.find((lane) => lane.actor === actor)!.steps;
    return { ...result, prices, steps, kinds: (actor: string) => steps(actor).map(({ kind }) => kind) };
  }

  test('double write with no lock leaves the older write in the cache', async () => {
    expect(await run('double-write')).toMatchObject({
      prices: { database: 30, cache: 20 },
      verdict: 'stale',
    });
  });

  test('invalidation with no lock leaves the old row in the cache', async () => {
    expect(await run('invalidation')).toMatchObject({
      prices: { database: 20, cache: 10 },
      verdict: 'stale',
    });
  });

  test('expiry alone serves the old price, then heals', async () => {
    const result = await run('expiry');
    expect(result).toMatchObject({ prices: { database: 20, cache: 20 }, verdict: 'healed' });
    const answers = result.steps('Reader 2').filter(({ kind }) => kind === 'return');
    expect(answers.map(({ price }) => price)).toEqual([10, 20]);
    expect(result.wrongForMs).toBeGreaterThan(0);
  });

  test.each([
    ['locked-double-write', false],
    ['cache-put', true],
  ])('%s makes the second writer wait, and a hit takes no lock', async (scenario, library) => {
    const result = await run(scenario, { library });
    expect(result).toMatchObject({ prices: { database: 30, cache: 30 }, verdict: 'consistent' });
    const at = (actor, step) => result.steps(actor).find(({ kind }) => kind === step)!.at;
    expect(at('Writer 2', 'call')).toBeGreaterThan(at('Writer 1', 'stall'));
    // Writer 1 stalls for 200 ms more after that call, however busy the machine is.
    expect(at('Writer 2', 'write') - at('Writer 2', 'call')).toBeGreaterThan(190);
    expect(result.kinds('Writer 2').join(' ')).toContain(
      library ? 'cache-wait hide write store' : 'wait acquire write store',
    );
    expect(result.kinds('Reader')).toEqual(['hit', 'return']);
  });

  test('a read/write lock lets readers run together and makes the writer wait', async () => {
    const result = await run('locked-invalidation');
    expect(result).toMatchObject({ prices: { database: 20, cache: 20 }, verdict: 'consistent' });
    const returnedAt = (actor) => result.steps(actor).find(({ kind }) => kind === 'return')!.at;
    expect(returnedAt('Reader 2')).toBeLessThan(returnedAt('Reader 1'));
    expect(result.kinds('Writer')).toContain('wait');
  });

  test('@CacheEvict drops the overtaken load', async () => {
    const result = await run('cache-evict', { library: true });
    expect(result).toMatchObject({ prices: { database: 20, cache: 20 }, verdict: 'consistent' });
    expect(result.steps('Reader 1')).toContainEqual(expect.objectContaining({ kind: 'load', price: 10 }));
    expect(result.kinds('Reader 1')).toEqual(['miss', 'load', 'stall', 'discard', 'return']);
    expect(result.kinds('Writer')).toEqual(['call', 'hide', 'write', 'delete', 'return']);
    expect(result.kinds('Reader 2')).toEqual(['miss', 'load', 'store', 'return', 'hit', 'return']);
  });

  test('an eviction inside a transaction leaves the old row cached only if the transaction is not followed', async () => {
    expect(await run('evict-unfollowed', { library: true })).toMatchObject({
      prices: { database: 20, cache: 10 },
      verdict: 'stale',
    });
    expect(await run('evict-in-transaction', { library: true })).toMatchObject({
      prices: { database: 20, cache: 20 },
      verdict: 'consistent',
    });
  });

  test.each([
    ['untagged-list', 'stale', 10],
    ['tagged-list', 'consistent', 20],
  ])('%s is %s: after the write of $20, a reader gets %d', async (scenario, verdict, price) => {
    const { body } = await shop.call(0, 'POST /demo/scenarios', { scenario });
    expect(body).toMatchObject({ verdict, databasePrice: 20 });
    expect(movesOf(body.lanes, 'return').at(-1)).toMatchObject({ actor: 'Reader 2', price });
  });

  test.each([
    ['in-process', 'stale', 10],
    ['near-cache', 'consistent', 20],
  ])(
    '%s serves from memory and is %s: after the write of $20, a reader gets %d',
    async (scenario, verdict, price) => {
      const { body } = await shop.call(0, 'POST /demo/scenarios', { scenario });
      expect(body).toMatchObject({ verdict, databasePrice: 20 });
      expect(body.lanes[0].steps.at(-2)).toMatchObject({ kind: 'hit', note: 'in memory' });
      expect(movesOf(body.lanes, 'return').at(-1)).toMatchObject({ actor: 'Reader 2', price });
    },
  );

  test.each([
    ['fresh-only', 'unavailable', [{ kind: 'reject', note: 'Connection refused' }]],
    ['stale-if-error', 'consistent', [{ kind: 'stale' }, { kind: 'return', price: 10 }]],
  ])('%s is %s when the database fails after the entry has expired', async (scenario, verdict, answer) => {
    const { body } = await shop.call(0, 'POST /demo/scenarios', { scenario });
    expect(body).toMatchObject({ verdict, cachedPrice: null });
    expect(body.lanes[1].steps).toMatchObject([{ kind: 'miss' }, { kind: 'fail' }, ...answer]);
  });

  test('200 cold readers load 200 times unprotected, and once with @Cached', async () => {
    expect((await run('stampede')).databaseLoads).toBe(200);
    const cached = await run('cached-stampede', { library: true });
    expect(cached.databaseLoads).toBe(1);
    expect(movesOf(cached.lanes, 'store')).toHaveLength(1);
    expect(movesOf(cached.lanes, 'cache-wait').reduce((sum, { times }) => sum + times, 0)).toBeGreaterThan(0);
    for (const { steps } of cached.lanes)
      expect(steps).toContainEqual(expect.objectContaining({ kind: 'return', price: 10, times: 100 }));
  });
});

describe('where a lock is not enough', () => {
  async function run(scenario: string) {
    const answer = await shop.call(1, 'POST /demo/scenarios', { scenario });
    expect(answer).toMatchObject({ status: 201 });
    const result: ScenarioResult = answer.body;
    const [row] = shop.query<object>(
      'SELECT price, (SELECT count(*) FROM orders WHERE product_id = p.id) AS orders FROM products p WHERE id = ?',
      result.productId,
    );
    return {
      ...result,
      row,
      kinds: result.lanes.map(({ steps }) => steps.map(({ kind }) => kind).join(' ')),
    };
  }

  test('a lock inside a transaction sells the last item twice only if the transaction is not followed', async () => {
    const alone = await run('lock-unfollowed');
    expect(alone).toMatchObject({ verdict: 'oversold', row: { orders: 2 } });
    expect(alone.kinds[0]).toContain('release stall commit');
    const followed = await run('lock-in-transaction');
    expect(followed).toMatchObject({ verdict: 'consistent', row: { orders: 1 } });
    expect(followed.kinds[0]).toContain('stall commit release');
    expect(followed.kinds[1]).toBe('buy begin wait acquire count release reject');
  });

  test('a frozen holder overwrites the next one, unless the lock is fenced', async () => {
    expect(await run('unfenced')).toMatchObject({ verdict: 'overwritten', row: { price: 20 } });
    const fenced = await run('fenced');
    expect(fenced).toMatchObject({ verdict: 'consistent', row: { price: 30 } });
    expect(fenced.kinds[0]).toBe('call acquire stall lost wake refuse reject');
  });

  test('a killed replica keeps its lock for the lease, unless there is a crashTimeout', async () => {
    const stuck = await run('whole-lease');
    expect(stuck).toMatchObject({ verdict: 'stuck', row: { price: 10 } });
    expect(stuck.kinds).toEqual(['call acquire stall killed', 'call wait reject']);
    const { pid } = shop.query<{ pid: number }>("SELECT pid FROM replicas WHERE name = 'C'")[0]!;
    expect(() => process.kill(pid, 0)).toThrow('ESRCH');
    expect((await shop.call(0, 'GET /demo/status')).body.locks).toContainEqual(
      expect.objectContaining({ name: `product:${stuck.productId}`, holders: ['C'] }),
    );

    const freed = await run('crash-timeout');
    expect(freed).toMatchObject({ verdict: 'consistent', row: { price: 30 } });
    expect(freed.kinds).toEqual(['call acquire stall killed', 'call wait acquire write release return']);
  });

  test('a webhook that is delivered twice makes two orders, and one with @Once', async () => {
    expect(await run('webhook')).toMatchObject({ verdict: 'duplicated', row: { orders: 2 } });
    const once = await run('webhook-once');
    expect(once).toMatchObject({ verdict: 'consistent', row: { orders: 1 } });
    const [first, second] = movesOf(once.lanes, 'return');
    expect([first!.note, second!.note]).toEqual([expect.stringMatching(/^order \d+$/), first!.note]);
  });

  test('a double submit makes two orders, and one with @Idempotent', async () => {
    expect(await run('checkout')).toMatchObject({ verdict: 'duplicated', row: { orders: 2 } });
    const once = await run('idempotent-checkout');
    expect(once).toMatchObject({ verdict: 'consistent', row: { orders: 1 } });
    const order = `order ${movesOf(once.lanes, 'order')[0]!.note}`;
    expect(movesOf(once.lanes, 'answer').map(({ note }) => note)).toEqual([
      '409: still running',
      order,
      `${order}, replayed`,
    ]);
  });

  test('transactions of several runs at once wait for each other', async () => {
    const results = await atOnce(4, () => run('lock-in-transaction'));
    expect(results.map(({ row }) => row)).toEqual(Array(4).fill({ price: 10, orders: 1 }));
  });
});

describe('routes', () => {
  test('the car park admits three cars and lets out no more than it holds', async () => {
    const expected = [201, 201, 201, 409, 409, 409];
    expect(statuses(await atOnce(6, (i) => shop.call(i, 'POST /car-park/enter')))).toEqual(expected);
    expect(statuses(await atOnce(6, (i) => shop.call(i, 'POST /car-park/leave')))).toEqual(expected);
    expect((await shop.call(0, 'GET /car-park')).body).toEqual({ spaces: 3, free: 3 });
  });

  test('the school gate is locked when the fifth class has left', async () => {
    await shop.call(0, 'POST /school-gate/open');
    expect((await shop.call(1, 'POST /school-gate/open')).status).toBe(409);
    let answered = false;
    const caretaker = shop.call(0, 'POST /school-gate/lock').finally(() => (answered = true));
    for (let i = 0; i < 4; i++) await shop.call(i, 'POST /school-gate/leave');
    expect((await shop.call(0, 'GET /school-gate')).body.inside).toBe(1);
    expect(answered).toBe(false);
    await shop.call(1, 'POST /school-gate/leave');
    expect((await caretaker).body).toEqual({ locked: true });
  });

  test('transfers neither overdraw an account nor deadlock', async () => {
    const transfer = (i, from, to, amount) => shop.call(i, 'POST /accounts/transfer', { from, to, amount });
    const opposed = await atOnce(20, (i) =>
      i % 2 ? transfer(i, 'checking', 'savings', 5) : transfer(i, 'savings', 'checking', 5),
    );
    expect(new Set(statuses(opposed))).toEqual(new Set([201]));
    const greedy = await atOnce(6, (i) => transfer(i, 'checking', 'savings', 40));
    expect(statuses(greedy)).toEqual([201, 201, 422, 422, 422, 422]);
    expect((await transfer(0, 'checking', 'nowhere', 1)).status).toBe(404);
    expect((await shop.call(0, 'GET /accounts')).body).toEqual([
      { name: 'checking', balance: 20 },
      { name: 'savings', balance: 180 },
    ]);
  });

  test('the rate limit counts the calls of both replicas', async () => {
    const answers = await atOnce(8, (i) => shop.call(i, 'GET /shipping-quote'));
    expect(statuses(answers)).toEqual([200, 200, 200, 200, 200, 429, 429, 429]);
    expect(Number(answers.find(({ status }) => status === 429)!.headers.get('retry-after'))).toBeGreaterThan(
      0,
    );
  });

  test('the database refuses a writer with an older fencing token', async () => {
    const lock = client.getLock('banner');
    const frozen = shop.call(0, 'PUT /banner', { text: 'old', stallMs: 4_000 });
    await until(() => lock.isLocked());
    const text = "new'); DROP TABLE banner; --";
    expect((await shop.call(1, 'PUT /banner', { text })).status).toBe(200);
    expect(await frozen).toMatchObject({ status: 409, body: { message: expect.stringContaining('newer') } });
    expect(shop.query('SELECT text FROM banner')).toEqual([{ text }]);
  });

  test('the status shows one leader, and who waits for a lock', async () => {
    const hold = await client.getLock('stock:1').lock();
    const order = shop.call(1, 'POST /orders', { productId: 1 });
    const status = await until(async () => {
      const { body } = await shop.call(0, 'GET /demo/status');
      return body.locks.some((lock) => lock.waiters.includes('B') && lock.name === 'stock:1') && body;
    });
    await hold.release();
    expect(status.locks).toContainEqual({
      name: 'stock:1',
      mode: 'write',
      holders: ['other'],
      waiters: ['B'],
    });
    expect(status.replicas.filter((replica) => replica.leads)).toHaveLength(1);
    expect((await order).status).toBe(201);
  });

  test.each([
    ['POST /orders', undefined],
    ['POST /orders', { productId: '1' }],
    ['POST /orders/unguarded', { productId: 1, free: true }],
    ['POST /accounts/transfer', { from: 'checking', to: 'savings', amount: -5 }],
    ['POST /accounts/transfer', { from: 'checking', to: 'checking', amount: 5 }],
    ['POST /accounts/transfer', { from: {}, to: 'savings', amount: 5 }],
    ['PUT /banner', { text: 'x'.repeat(201) }],
    ['POST /stocktake', { shelf: '' }],
    ['POST /stocktake', { shelf: '\ud800' }],
    ['POST /demo/stocktake', []],
    ['POST /demo/flash-sale', { locked: 'yes' }],
    ['POST /demo/scenarios', { scenario: 'constructor' }],
    ['POST /demo/actors', { pattern: 'expiry', productId: 1, calls: 1e6 }],
    ['POST /demo/actors', { pattern: 'expiry', productId: 1, method: 'buy' }],
  ])('%s refuses bad body %#', async (route, body) => {
    expect((await shop.call(0, route, body)).status).toBe(400);
  });

  test('an order that is sent again, to either replica, takes one item; and it needs a key', async () => {
    const stock = () => shop.query<{ stock: number }>('SELECT stock FROM products WHERE id = 2')[0]!.stock;
    const before = stock();
    const first = await shop.call(0, 'POST /orders', { productId: 2 }, 'one basket');
    const again = await shop.call(1, 'POST /orders', { productId: 2 }, 'one basket');
    expect([again.status, again.body]).toEqual([201, first.body]);
    expect(again.headers.get('idempotent-replayed')).toBe('true');
    expect((await shop.call(1, 'POST /orders', { productId: 1 }, 'one basket')).status).toBe(422);
    expect((await shop.call(0, 'POST /orders', { productId: 2 }, null)).status).toBe(400);
    expect(stock()).toBe(before - 1);
  });

  test('an order for an unknown product is a 404', async () => {
    expect((await shop.call(0, 'POST /orders', { productId: 999 })).status).toBe(404);
  });
});

// Last, because it ends the shop that the tests above share.
test('on a given server it prints no password, and SIGTERM removes its own keys alone', async () => {
  const foreign = (await redis.keys('*')).filter((key) => !key.includes(shop.keyPrefix));
  expect(foreign).toEqual(['not-the-samples']);
  await shop.dispose();
  expect(await shop.ended).toBe(0);
  expect(await redis.keys('*')).toEqual(['not-the-samples']);
  expect(shop.output).not.toContain(PASSWORD);
  // The database outage is logged, and a busy machine can stretch a scenario's wait until that is too.
  expect(shop.output).not.toMatch(/ERROR|WARN(?!.*(serves expired entries|Waited over 5 s))/);
});

// What must hold for every library and style of transaction, on two replicas, with only `forRoot()`.
import { describe, expect, test } from '@jest/globals';
import { CELLS } from './styles/cells.js';
import { FAILURE, type Step } from './styles/plan.js';
import { START, useReplicas } from './styles/use-replicas.js';

const { a, b, boot, isLocked, onBoth, payments, redis, use, value } = useReplicas();
const prices = async () => [await a.run(['price', 0]), await b.run(['price', 0])];
const sale: Step = ['transaction', ['all', ['reserve', 0], ['work', 20]]];

async function sellFive(): Promise<number> {
  await a.run(['write', 0, 5]);
  const outcomes = await onBoth(10, () => sale);
  expect(outcomes.filter((outcome) => !Array.isArray(outcome))).toEqual([]);
  return outcomes.filter((outcome) => (outcome as boolean[])[0]).length;
}

describe.each(CELLS)('%s on %s, %s', (client, database, style) => {
  use([client, database, style]);

  test('ten buyers get exactly a stock of 5', async () => {
    expect([await sellFive(), await value(0), await isLocked('stock:0')]).toEqual([5, 0, false]);
  });

  test.each<[string, Step[]]>([
    ['@CacheEvict', [['setPrice', 0, 200]]],
    ['@CachePut', [['putPrice', 0, 200]]],
    [
      'an eviction that sends no query',
      [
        ['write', 0, 200],
        ['evict', 0],
      ],
    ],
  ])('a reader between %s and the commit leaves nothing stale', async (_, change) => {
    await prices();
    const gate = a.gate();
    const done = a.run(['transaction', ...change, gate.step]);
    await gate.reached();
    expect(await prices()).toEqual([START, START]);
    gate.open();
    await done;
    expect(await prices()).toEqual([200, 200]);
  });

  test.each<[string, Step[]]>([
    [
      'loaded',
      [
        ['write', 0, 1],
        ['price', 0],
      ],
    ],
    ['put', [['putPrice', 0, 1]]],
  ])('a row that is %s and rolled back is never served', async (_, change) => {
    const gate = a.gate();
    const done = a.run(['attempt', ['transaction', ...change, gate.step, ['fail']]]);
    await gate.reached();
    expect(await prices()).toEqual([START, START]);
    gate.open();
    await done;
    expect(await prices()).toEqual([START, START]);
  });

  test('a transaction reads its own write, though another has cached the row meanwhile', async () => {
    const gate = a.gate();
    const seen = a.run(['transaction', ['setPrice', 0, 150], ['setPrice', 0, 200], gate.step, ['price', 0]]);
    await gate.reached();
    await b.run(['price', 0]);
    gate.open();
    expect(await seen).toBe(200);
  });

  // The refusal takes three seconds and depends on no library, so cases.test.ts has it once.
  if (!style.endsWith('hidden')) {
    test('one name twice re-enters', async () => {
      await a.run(['transaction', ['reserve', 0], ['reserve', 0]]);
      expect([await value(0), await isLocked('stock:0')]).toEqual([START - 2, false]);
    });
  }

  test.each<[string, (stop: Step) => Step]>([
    ['inside', (stop) => ['transaction', ['reserve', 0], stop]],
    ['around', (stop) => ['locked', 'stock:0', ['transaction', ['write', 0, 1], stop]]],
  ])('a lock %s it that is lost before the commit rolls it back', async (_, plan) => {
    const gate = a.gate();
    const done = a.run(plan(gate.step));
    await gate.reached();
    await redis.admin.del('stock:0');
    gate.open();
    await expect(done).rejects.toMatchObject({ name: 'LockLostError' });
    // Its connection is fit for the next transaction, which must not commit what this one left.
    await a.run(['transaction', ['write', 1, 1]]);
    expect([await value(0), await value(1)]).toEqual([START, 1]);
  });

  test('@Once records what committed, and nothing else', async () => {
    await expect(a.run(['transaction', ['pay', 1], ['fail']])).rejects.toThrow(FAILURE);
    await a.run(['transaction', ['pay', 2]]);
    if (database !== 'mongodb') {
      await a.run([
        'transaction',
        ['savepoint', ['pay', 3]],
        ['attempt', ['savepoint', ['pay', 4], ['fail']]],
        ['pay', 5],
      ]);
    }
    expect(await payments()).toEqual(database === 'mongodb' ? [2] : [2, 3, 5]);
    for (const payment of [1, 2, 3, 4, 5]) expect(await b.run(['pay', payment])).toBe('paid');
    expect(await payments()).toEqual([1, 2, 3, 4, 5]);
  });

  test('a snapshot that has missed a holder is refused, or on MongoDB retried', async () => {
    await a.run(['write', 0, 1]);
    const gate = a.gate();
    const kind = database === 'postgres' ? 'REPEATABLE READ' : 'transaction';
    const late = a.run([kind, ['read', 1], gate.step, ['reserve', 0]]);
    await gate.reached();
    expect(await b.run(['transaction', ['reserve', 0]])).toBe(true);
    gate.open();
    const isRetried = database === 'mongodb' && style === 'callback';
    expect(await late.catch((error) => error.code)).toBe(isRetried ? false : 'STALE_SNAPSHOT');
    expect([await value(0), await isLocked('stock:0')]).toEqual([0, false]);

    // One that began after the last holder has missed nothing.
    expect(await a.run([kind, ['read', 1], ['reserve', 0]])).toBe(false);
  });
});

test('with followTransactions: false the same sale goes wrong', async () => {
  await boot(['TypeORM', 'postgres', 'callback'], { followTransactions: false });
  expect(await sellFive()).toBeGreaterThan(5);
});

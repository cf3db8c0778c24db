// Where transactions meet the library's other features, and the databases' own ways.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { until } from '../support/until.js';
import type { Cell, Step } from './styles/plan.js';
import { START, useReplicas } from './styles/use-replicas.js';

const { a, b, boot, isLocked, onBoth, payments, redis, servers, use, value } = useReplicas();
const count = (outcomes: unknown[], wanted: unknown) =>
  outcomes.filter((outcome) => outcome === wanted).length;

describe.each<Cell>([
  ['TypeORM', 'postgres', 'callback'],
  ['Prisma', 'postgres', 'callback'],
  ['Mongoose', 'mongodb', 'callback'],
  ['a pool', 'postgres', 'by hand'],
])('%s on %s, %s', (...cell) => {
  use(cell);
  const failing = (...steps: Step[]): Step => ['attempt', ['transaction', ...steps, ['fail']]];

  test.each<[string, Step]>([
    ['inside', ['transaction', ['once', 'a', ['insert', 1000, 1]]]],
    ['around', ['once', 'a', ['transaction', ['insert', 1000, 1]]]],
  ])('@Once %s a new transaction that commits is recorded, though the outer one fails', async (_, work) => {
    await a.run(failing(['write', 0, 1], work));
    await b.run(['once', 'a', ['insert', 1001, 1]]);
    expect([await payments(), await value(0)]).toEqual([[1], START]);
  });

  test.each<Step>([
    ['insert', 1000, 1],
    ['read', 1],
  ])('but not after %s in the outer one', async (...use) => {
    await a.run(failing(['once', 'a', use, ['transaction', ['write', 0, 1]]]));
    await b.run(['once', 'a', ['insert', 1001, 1]]);
    expect(await payments()).toEqual([1]);
  });

  test.each<[string, (work: Step) => Step]>([
    ['a cache write', (work) => ['evicting', 0, work, ['fail']]],
    ['unitOfWork', (work) => ['unitOfWork', work, ['fail']]],
  ])('@Once inside %s whose error is caught runs once', async (_, around) => {
    await a.run(['transaction', ['attempt', around(['pay', 1])]]);
    await b.run(['pay', 1]);
    expect(await payments()).toEqual([1]);
  });

  test('two cache writes side by side may lock the same names in opposite order', async () => {
    const write = (id: number, first: string, second: string): Step => [
      'evicting',
      id,
      ['locked', first, ['work', 20]],
      ['locked', second],
    ];
    await a.run(['transaction', ['together', write(0, 'x', 'y'), write(1, 'y', 'x')]]);
    expect([await isLocked('x'), await isLocked('y')]).toEqual([false, false]);
  });

  test('a lock that is lost after a commit fails a method that went on working', async () => {
    const gate = a.gate();
    const done = a.run(['locked', 'x', ['transaction', ['write', 0, 1]], gate.step, ['write', 1, 1]]);
    await gate.reached();
    await redis.admin.del('x');
    gate.open();
    await expect(done).rejects.toMatchObject({ name: 'LockLostError' });
  });

  test('unitOfWork around a followed transaction changes nothing', async () => {
    await a.run(['write', 0, 2]);
    const sold = await onBoth(4, () => [
      'unitOfWork',
      ['transaction', ['reserve', 1], ['reserve', 1], ['reserve', 0]],
    ]);
    expect(count(sold, true) + count(sold, false)).toBe(4);
    expect([count(sold, true), await value(1), await isLocked('stock:1')]).toEqual([2, START - 8, false]);
  });
});

describe.each<Cell>([
  ['TypeORM', 'postgres', 'callback'],
  ['Knex', 'postgres', 'by hand'],
  ['a pool', 'postgres', 'by hand, with the handle hidden'],
])('%s on %s, %s', (...cell) => {
  use(cell);

  test('@Once records nothing if a caught error has turned the commit into a rollback', async () => {
    await a.run(['transaction', ['pay', 1], ['ignoreError', ['insert', 0, 0]]]);
    expect(await payments()).toEqual([]);
    await b.run(['pay', 1]);
    expect(await payments()).toEqual([1]);
  });

  test('of two baskets in opposite order one is rejected, and the other sold', async () => {
    const gates = [a.gate(), b.gate()];
    const baskets = [a, b].map((replica, id) =>
      replica
        .run(['transaction', ['reserve', id], gates[id]!.step, ['reserve', 1 - id]])
        .catch((error) => error.name),
    );
    for (const gate of gates) await gate.reached();
    for (const gate of gates) gate.open();
    expect(new Set(await Promise.all(baskets))).toEqual(new Set([true, 'DeadlockError']));
    expect([await value(0), await value(1)]).toEqual([START - 1, START - 1]);
  });
});

describe('under MikroORM, whose changes wait in memory', () => {
  use(['MikroORM', 'postgres', 'callback']);

  test('@Once is undone with them, though it has also committed a transaction of its own', async () => {
    const work: Step = ['once', 'a', ['insert', 1000, 1], ['transaction', ['write', 0, 1]]];
    await a.run(['attempt', ['transaction', work, ['fail']]]);
    await b.run(['once', 'a', ['insert', 1001, 1]]);
    expect(await payments()).toEqual([1]);
  });
});

describe('on MongoDB', () => {
  use(['Mongoose', 'mongodb', 'callback']);

  test('@Once runs again when the driver retries its transaction', async () => {
    const paid = await onBoth(5, (index) => ['transaction', ['all', ['pay', index], ['conflict', index]]]);
    expect(paid).toEqual(Array(5).fill(['paid', null]));
    expect(await payments()).toEqual([0, 1, 2, 3, 4]);
  });

  test('one seat is booked once, by callers that have read before they lock', async () => {
    await a.run(['write', 0, 1]);
    const booked = await onBoth(5, () => ['transaction', ['read', 1], ['work', 50], ['reserve', 0]]);
    expect([count(booked, true), count(booked, false)]).toEqual([1, 4]);
  });
});

describe('on MariaDB', () => {
  use(['TypeORM', 'mariadb', 'callback']);

  /** The other replica takes a turn while this plan is stopped. */
  async function withRival(plan: (stop: Step) => Step, rival: Step = ['reserve', 0]): Promise<unknown> {
    const gate = a.gate();
    const outcome = a.run(plan(gate.step)).catch((error: Error) => error.name);
    await gate.reached();
    await b.run(rival);
    gate.open();
    return outcome;
  }

  test('baskets of two items sell a stock of 1 once', async () => {
    await a.run(['write', 0, 1]);
    const sold = await onBoth(10, (index) => [
      'transaction',
      ['reserve', index + 1],
      ['work', 50],
      ['reserve', 0],
    ]);
    expect([count(sold, true), await value(0)]).toEqual([1, 0]);
    expect(count(sold, false) + count(sold, 'StaleSnapshotError')).toBe(9);
  });

  test.each<[string, (stop: Step) => Step]>([
    ['locks before its first read', (stop) => ['transaction', stop, ['reserve', 0]]],
    ['has only written', (stop) => ['transaction', ['write', 1, 1], stop, ['reserve', 0]]],
    ['runs under READ COMMITTED', (stop) => ['READ COMMITTED', ['read', 1], stop, ['reserve', 0]]],
  ])('a transaction that %s is not refused', async (_, plan) => {
    expect([await withRival(plan), await value(0)]).toEqual([true, START - 2]);
  });

  test.each<[string, Step]>([
    ['another name', ['reserve', 2]],
    ['a read lock', ['readLocked', 'stock:0']],
  ])('nor is one that missed only the holder of %s', async (_, rival) => {
    expect(await withRival((stop) => ['transaction', ['read', 1], stop, ['reserve', 0]], rival)).toBe(true);
  });

  test('a reader is refused too, and a refusal is final for its transaction', async () => {
    const refused = await withRival((stop) => [
      'transaction',
      ['read', 1],
      stop,
      [
        'all',
        ['ignoreError', ['readLocked', 'stock:0']],
        ['ignoreError', ['reserve', 0]],
        ['ignoreError', ['reserve', 0]],
      ],
    ]);
    expect(refused).toEqual(Array(3).fill('StaleSnapshotError'));
  });

  test('a transaction is refused after its own inner one has committed under the lock', async () => {
    const done = a.run(['transaction', ['read', 1], ['transaction', ['reserve', 0]], ['reserve', 0]]);
    await expect(done).rejects.toMatchObject({ code: 'STALE_SNAPSHOT' });
    expect(await value(0)).toBe(START - 1);
  });

  test('a holder that never released counts', async () => {
    const [early, holder] = [a.gate(), b.gate()];
    const late = a.run(['transaction', ['read', 1], early.step, ['reserve', 0]]);
    await early.reached();
    const lost = b.run(['locked', 'stock:0', ['write', 0, 0], holder.step]);
    await holder.reached();
    await redis.admin.del('stock:0');
    early.open();
    await expect(late).rejects.toMatchObject({ code: 'STALE_SNAPSHOT' });
    holder.open();
    await expect(lost).rejects.toMatchObject({ name: 'LockLostError' });
  });

  test('@Once records nothing if a caught deadlock has rolled the transaction back', async () => {
    const gates = [a.gate(), b.gate()];
    const runs = [a, b].map((replica, id) =>
      replica.run([
        'transaction',
        ['pay', id],
        ['write', id, 1],
        gates[id]!.step,
        ['ignoreError', ['write', 1 - id, 1]],
      ]),
    );
    for (const gate of gates) await gate.reached();
    for (const gate of gates) gate.open();
    await Promise.all(runs);
    expect(await payments()).toHaveLength(1);
    await a.run(['pay', 0], ['pay', 1]);
    expect(await payments()).toEqual([0, 1]);
  });

  test("the server's own default level is heeded", async () => {
    await servers.mariadb.query("SET GLOBAL tx_isolation = 'READ-COMMITTED'");
    try {
      await boot(['Drizzle', 'mariadb', 'callback']);
      expect(await withRival((stop) => ['transaction', ['read', 1], stop, ['reserve', 0]])).toBe(true);
    } finally {
      await servers.mariadb.query("SET GLOBAL tx_isolation = 'REPEATABLE-READ'");
    }
  });
});

describe('a hand-driven transaction whose handle is hidden', () => {
  use(['TypeORM', 'postgres', 'by hand, with the handle hidden']);

  test('lets a stranger in its process wait for as long as it is idle, and keeps nothing of theirs', async () => {
    const gate = a.gate();
    const slow = a.run(['transaction', ['reserve', 0], gate.step]);
    await gate.reached();
    await a.run(['reserve', 1], ['price', 2], ['write', 2, 1]);
    expect([await isLocked('stock:1'), await b.run(['price', 2])]).toEqual([false, START]);

    const stranger = a.run(['reserve', 0]);
    // Longer than a call that waits for itself is given.
    await sleep(5000);
    gate.open();
    await Promise.all([slow, stranger]);
    expect(await value(0)).toBe(START - 2);
  });

  test('may take one name twice under a lock or a unit that is around it', async () => {
    const twice: Step = ['transaction', ['reserve', 0], ['reserve', 0]];
    await a.run(['locked', 'stock:0', twice], ['unitOfWork', twice]);
    expect(await value(0)).toBe(START - 4);
  });

  test.each(['by hand, with the handle hidden', 'by hand'] as const)(
    'is refused a name that it has taken %s',
    async (style) => {
      await boot(['TypeORM', 'postgres', style]);
      const done = a.run(['transaction', ['reserve', 0], ['reserveUnseen', 0]]);
      await expect(done).rejects.toMatchObject({
        code: 'DEADLOCK',
        message: expect.stringContaining('unitOfWork'),
      });
      expect([await value(0), await isLocked('stock:0')]).toEqual([START, false]);
    },
  );

  test('frees its locks when its connection dies', async () => {
    await boot(['a pool', 'mariadb', 'by hand, with the handle hidden']);
    const gate = a.gate();
    const doomed = a.run(['transaction', ['reserve', 0], gate.step]);
    await gate.reached();
    const [{ id }] = (await servers.mariadb.query(
      'SELECT trx_mysql_thread_id AS id FROM information_schema.innodb_trx',
    )) as [{ id: number }];
    await servers.mariadb.query(`KILL ${id}`);
    await until(async () => !(await isLocked('stock:0')));
    gate.open();
    await expect(doomed).rejects.toThrow(/closed/);
  });
});

// Every way in which TypeORM and typeorm-transactional start a transaction.
import { afterEach, beforeEach, describe, expect, jest, test } from '@jest/globals';
import { InvalidArgumentError, LockLostError, type RedissonClient, unitOfWork } from 'nestjs-redisson';
import { followTransactions } from 'nestjs-redisson/typeorm';
import * as current from 'typeorm';
import * as older from 'typeorm-0.3';
import {
  addTransactionalDataSource,
  deleteDataSourceByName,
  initializeTransactionalContext,
  Propagation,
  runInTransaction,
  runOnTransactionCommit,
  StorageDriver,
} from 'typeorm-transactional';
import { deferred } from '../support/until.js';
import { useServers } from './use-servers.js';

const servers = useServers();
const { counter, isLocked, redis } = servers;
const INCREMENT = 'UPDATE counters SET value = value + 1 WHERE id = 0';

let client: RedissonClient;
let dataSource: current.DataSource;

const underLock = (work: () => Promise<unknown> = async () => {}) =>
  client.getLock('counter:0').withLock(work);

/** Whether a lock that is taken here outlasts its call. */
async function keepsLock(): Promise<boolean> {
  await underLock();
  return isLocked();
}

function open(typeorm = current): Promise<current.DataSource> {
  const columns = {
    id: { type: Number, primary: true },
    value: { type: Number },
  };
  const entities = [new typeorm.EntitySchema({ name: 'counters', columns })];
  return new typeorm.DataSource({ type: 'postgres', url: servers.url, entities }).initialize();
}

beforeEach(() => {
  client = redis.client();
});

afterEach(async () => {
  jest.restoreAllMocks();
  if (dataSource?.isInitialized) await dataSource.destroy();
});

describe.each([
  ['1', current],
  ['0.3', older as unknown as typeof current],
])('TypeORM %s', (_, typeorm) => {
  type Work = (manager: current.EntityManager) => Promise<unknown>;

  async function withRunner<T>(use: (runner: current.QueryRunner) => Promise<T>): Promise<T> {
    const runner = dataSource.createQueryRunner();
    return use(runner).finally(() => runner.release());
  }

  beforeEach(async () => {
    dataSource = followTransactions(await open(typeorm));
  });

  describe.each<[string, (work: Work) => Promise<unknown>]>([
    ['dataSource.transaction', (work) => dataSource.transaction(work)],
    ['with an isolation level', (work) => dataSource.transaction('SERIALIZABLE', work)],
    ['with an undefined level', (work) => dataSource.transaction(undefined as never, work)],
    ['manager.transaction', (work) => dataSource.manager.transaction(work)],
    ["a repository's manager", (work) => dataSource.getRepository('counters').manager.transaction(work)],
    ['createEntityManager()', (work) => dataSource.createEntityManager().transaction(work)],
    ["a query runner's manager", (work) => withRunner((runner) => runner.manager.transaction(work))],
    ['a savepoint', (work) => dataSource.transaction((manager) => manager.transaction(work))],
    [
      'a query runner driven by hand, in unitOfWork',
      (work) =>
        withRunner((runner) =>
          unitOfWork(async ({ confirm }) => {
            await runner.startTransaction();
            try {
              const result = await work(runner.manager);
              await confirm();
              await runner.commitTransaction();
              return result;
            } catch (error) {
              await runner.rollbackTransaction();
              throw error;
            }
          }),
        ),
    ],
  ])('%s', (_, begin) => {
    test('keeps a lock until the commit, and gives the result', async () => {
      const kept = await begin(async (manager) => {
        await manager.query(INCREMENT);
        return keepsLock();
      });
      expect([kept, await counter(), await isLocked()]).toEqual([true, 1, false]);
    });

    test('rolls back if the lock is lost', async () => {
      const done = begin(async (manager) => {
        await underLock(() => manager.query(INCREMENT));
        await redis.admin.del('counter:0');
      });
      await expect(done).rejects.toBeInstanceOf(LockLostError);
      expect(await counter()).toBe(0);
    });
  });

  test('the isolation level reaches the server', async () => {
    const rows = await dataSource.transaction('SERIALIZABLE', (manager) =>
      manager.query('SHOW transaction_isolation'),
    );
    expect(rows).toEqual([{ transaction_isolation: 'serializable' }]);
  });

  test('a query runner keeps the locks of those who use it, until it is released', async () => {
    await withRunner(async (runner) => {
      await runner.startTransaction();
      expect(await keepsLock()).toBe(false);
      await underLock(() => runner.query('SELECT 1'));
      expect(await isLocked()).toBe(true);
    });
    expect(await isLocked()).toBe(false);
  });

  test.each([
    ['save', 'afterUpdate', { id: 0, value: 1 }],
    ['remove', 'afterRemove', { id: 0, value: 0 }],
  ])('an eviction by a subscriber lasts until %s() has committed', async (method, hook, row) => {
    const cache = client.getCache('counters', { ttl: '1h' });
    const load = async () =>
      (await servers.rows('SELECT value FROM counters WHERE id = 0'))[0]?.value ?? null;
    const [evicted, read] = [deferred(), deferred()];
    dataSource.subscribers.push({
      async [hook]() {
        await cache.evict(0);
        evicted.resolve();
        await read.promise;
      },
    });
    const done = dataSource.getRepository('counters')[method](row);
    await evicted.promise;
    expect(await cache.getOrLoad(0, load)).toBe(0);
    read.resolve();
    await done;
    expect(await cache.getOrLoad(0, load)).toBe(method === 'save' ? 1 : null);
  });

  test('following twice changes nothing', () => {
    const before = Object.getOwnPropertyDescriptors(dataSource.manager);
    expect(followTransactions(dataSource)).toBe(dataSource);
    expect(Object.getOwnPropertyDescriptor(dataSource.manager, 'transaction')).toEqual(before.transaction);
  });

  test('another data source is left alone', async () => {
    const other = await open(typeorm);
    expect(await other.transaction(keepsLock).finally(() => other.destroy())).toBe(false);
  });

  test("a later patch of TypeORM's prototype is still called", async () => {
    const patch = jest.spyOn(typeorm.EntityManager.prototype, 'transaction');
    expect(await dataSource.transaction(keepsLock)).toBe(true);
    expect(patch).toHaveBeenCalledTimes(1);
  });

  test("TypeORM's own error for a missing callback stays", async () => {
    await expect(dataSource.transaction('SERIALIZABLE' as never)).rejects.toThrow(/requires callback/);
  });
});

test('anything but a data source is refused, and its password is not shown', () => {
  const url = 'postgres://app:secret@127.0.0.1/shop';
  const source = new current.DataSource({ type: 'postgres', url });
  const adapter = { optionsFactory() {} };
  for (const wrong of [
    undefined,
    null,
    url,
    source.options,
    source.manager,
    Promise.resolve(source),
    adapter,
  ]) {
    const follow = () => followTransactions(wrong as never);
    expect(follow).toThrow(InvalidArgumentError);
    expect(follow).toThrow(/^(?!.*secret).*followTransactions\(\)/);
  }
});

describe('typeorm-transactional', () => {
  const within = <T>(propagation: Propagation, work: () => Promise<T>) =>
    runInTransaction(work, { propagation });

  beforeEach(() => {
    initializeTransactionalContext({ storageDriver: StorageDriver.ASYNC_LOCAL_STORAGE });
  });

  afterEach(() => void deleteDataSourceByName('default'));

  describe.each<[string, (source: current.DataSource) => current.DataSource]>([
    ['before', (source) => addTransactionalDataSource(followTransactions(source))],
    ['after', (source) => followTransactions(addTransactionalDataSource(source))],
    [
      'with patch: false',
      (source) => addTransactionalDataSource({ dataSource: followTransactions(source), patch: false }),
    ],
  ])('followed %s', (_, setUp) => {
    beforeEach(async () => {
      dataSource = setUp(await open());
    });

    test.each([
      [Propagation.REQUIRED, true],
      [Propagation.REQUIRES_NEW, true],
      [Propagation.NESTED, true],
      [Propagation.SUPPORTS, false],
      [Propagation.NOT_SUPPORTED, false],
      [Propagation.NEVER, false],
    ])('%s on its own keeps a lock: %s', async (propagation, kept) => {
      expect([await within(propagation, keepsLock), await isLocked()]).toEqual([kept, false]);
    });

    test.each(Object.values(Propagation).filter((propagation) => propagation !== Propagation.NEVER))(
      '%s inside a transaction leaves its lock to that',
      async (propagation) => {
        const kept = await runInTransaction(() => within(propagation, underLock).then(() => isLocked()));
        expect([kept, await isLocked()]).toEqual([true, false]);
      },
    );

    test('a commit hook runs outside the unit', async () => {
      const kept = deferred<boolean>();
      await runInTransaction(async () => {
        await underLock();
        runOnTransactionCommit(() => void keepsLock().then(kept.resolve, kept.reject));
      });
      expect(await kept.promise).toBe(false);
    });
  });
});

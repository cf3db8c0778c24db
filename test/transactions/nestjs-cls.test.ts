// Every propagation of @nestjs-cls/transactional, and what it asks of an adapter.
import { beforeAll, expect, test } from '@jest/globals';
import { InvalidArgumentError } from 'nestjs-redisson';
import { followTransactions } from 'nestjs-redisson/nestjs-cls';
import { linkPackages } from './replica.js';
import { useServers } from './use-servers.js';

const servers = useServers();
const spawn = () => servers.redis.spawn('transactions/app/nestjs-cls.jobs.js');

beforeAll(linkPackages);

test.each([[['adapter']], [['data source']], [['adapter', 'data source']]])(
  'following %j covers every propagation',
  async (followed) => {
    const worker = await spawn();
    await worker.run('follow', servers.url, followed);

    expect(await worker.run('propagations', false)).toEqual({
      Required: 'kept',
      RequiresNew: 'kept',
      Nested: 'kept',
      Supports: 'released',
      NotSupported: 'released',
      Never: 'released',
      Mandatory: 'TransactionNotActiveError',
    });
    expect(await worker.run('propagations', true)).toEqual({
      Required: 'kept',
      RequiresNew: 'kept',
      Nested: 'kept',
      Supports: 'kept',
      NotSupported: 'kept',
      Never: 'TransactionAlreadyActiveError',
      Mandatory: 'kept',
    });
    await expect(worker.run('loseLockInSavepoint')).rejects.toMatchObject({ name: 'LockLostError' });
    expect(await servers.counter()).toBe(0);
  },
);

test('an adapter keeps its hooks, defaults, private fields and `this`', async () => {
  expect(await (await spawn()).run('useOwnAdapter')).toEqual({
    tx: { name: 'transaction' },
    kept: true,
    seen: ['init', { level: 'default' }, { name: 'connection' }],
  });
});

test('a synchronous driver still sees what its callback returns or throws', async () => {
  const ends: unknown[] = [];
  const options = followTransactions({
    optionsFactory: () => ({
      async wrapWithTransaction(_: object, work: () => unknown) {
        try {
          ends.push({ commit: work() });
        } catch (error) {
          ends.push({ rollback: error });
        }
      },
    }),
  }).optionsFactory();
  const failure = new Error('No stock');
  await options.wrapWithTransaction({}, () => 7);
  await options.wrapWithTransaction({}, () => {
    throw failure;
  });
  expect(ends).toEqual([{ commit: 7 }, { rollback: failure }]);
});

const makeAdapter = () => ({ optionsFactory: () => ({ wrapWithTransaction: async () => {} }) });

test('following twice changes nothing', () => {
  const adapter = followTransactions(makeAdapter());
  const before = adapter.optionsFactory;
  expect(followTransactions(adapter).optionsFactory).toBe(before);
});

test('anything but an adapter is refused', () => {
  const dataSource = { manager: {}, createEntityManager() {} };
  for (const wrong of [undefined, null, class Adapter {}, { adapter: makeAdapter() }, dataSource]) {
    const follow = () => followTransactions(wrong as never);
    expect(follow).toThrow(InvalidArgumentError);
    expect(follow).toThrow('followTransactions()');
  }
});

// The adapters' entry points load without their libraries. The real libraries are in test/transactions.
import assert from 'node:assert/strict';
import { RedissonClient } from 'nestjs-redisson';
import { followTransactions as followAdapter } from 'nestjs-redisson/nestjs-cls';
import { followTransactions as followDataSource } from 'nestjs-redisson/typeorm';

type Work = () => Promise<boolean>;

async function main(): Promise<void> {
  const client = new RedissonClient({ url: process.argv[2]! });
  const lock = client.getLock('kept');
  const keepsLock: Work = () => lock.withLock(() => {}).then(() => lock.isLocked());

  const lookalike = { manager: {}, createEntityManager: () => ({}) };
  assert.throws(() => followDataSource(lookalike), /takes a DataSource/);

  const { wrapWithTransaction } = followAdapter({
    optionsFactory: () => ({ wrapWithTransaction: (_options: object, work: Work) => work() }),
  }).optionsFactory();
  assert.deepEqual([await wrapWithTransaction({}, keepsLock), await lock.isLocked()], [true, false]);

  await client.close();
  console.log('followed');
}

void main();

// An app can load both builds, for instance through a CommonJS dependency.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import * as esm from 'nestjs-redisson';

const cjs = createRequire(import.meta.url)('nestjs-redisson');
assert.notEqual(cjs.RedissonClient, esm.RedissonClient);
assert.deepEqual(Object.keys(cjs).sort(), Object.keys(esm).sort());

for (const [own, other] of [
  [esm, cjs],
  [cjs, esm],
]) {
  const client = new own.RedissonClient({ url: process.argv[2] });
  const lock = client.getLock('both');
  await lock.withLock((hold) => assert.equal(other.currentHold(), hold));

  const hold = await lock.lock();
  const error = await lock.lock({ waitTime: 0 }).catch((reason) => reason);
  assert.ok(error instanceof other.LockNotAcquiredError);
  assert.ok(error instanceof other.RedissonError);
  assert.ok(!(error instanceof other.LockLostError));
  await hold.release();
  await client.close();
}
console.log('shared');

// An app can load both builds, for instance through a CommonJS dependency.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { Inject, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import * as esm from 'nestjs-redisson';

const cjs = createRequire(import.meta.url)('nestjs-redisson');
assert.notEqual(cjs.RedissonClient, esm.RedissonClient);
assert.deepEqual(Object.keys(cjs).sort(), Object.keys(esm).sort());

for (const [own, other] of [
  [esm, cjs],
  [cjs, esm],
]) {
  const client = new own.RedissonClient({ url: process.argv[2] });
  assert.ok(client instanceof other.RedissonClient);
  const lock = client.getLock('both');
  await lock.withLock((hold) => assert.equal(other.currentHold(), hold));
  await other.unitOfWork(async () => {
    await lock.withLock(() => {});
    assert.equal(await lock.isLocked(), true);
  });

  const hold = await lock.lock();
  const error = await lock.lock({ waitTime: 0 }).catch((reason) => reason);
  assert.ok(error instanceof other.LockNotAcquiredError);
  assert.ok(error instanceof other.RedissonError);
  assert.ok(!(error instanceof other.LockLostError));
  await hold.release();
  await client.close();
}

for (const [own, other] of [
  [esm, cjs],
  [cjs, esm],
]) {
  class Reports {
    async run() {
      return own.currentHold().name;
    }
  }
  const run = Object.getOwnPropertyDescriptor(Reports.prototype, 'run');
  other.Locked('report', { client: 'second' })(Reports.prototype, 'run', run);
  Object.defineProperty(Reports.prototype, 'run', run);
  Inject(other.RedissonClient)(Reports.prototype, 'redisson');
  Inject(other.RedissonHealthIndicator)(Reports.prototype, 'health');

  class AppModule {}
  const url = process.argv[2];
  const imports = [own.RedissonModule.forRoot({ url }), own.RedissonModule.forRoot({ name: 'second', url })];
  Module({ imports, providers: [Reports] })(AppModule);
  const app = await NestFactory.createApplicationContext(AppModule, { logger: false, abortOnError: false });
  const reports = app.get(Reports);
  assert.equal(reports.redisson, app.get(own.RedissonClient));
  assert.equal(await reports.run(), 'report');
  assert.equal(reports.health, app.get(own.RedissonHealthIndicator));
  await app.close();
}
console.log('shared');

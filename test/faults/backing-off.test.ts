import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { failureOf, range } from '../locks/helpers.js';
import { HOST, info } from '../support/nodes.js';
import { deferred, until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { timed } from './watch.js';

const unavailable = (cause: RegExp) => ({ code: 'REDIS_UNAVAILABLE', detail: expect.stringMatching(cause) });

describe('a user who may not touch the keys', () => {
  const user = { username: 'app', password: 'secret', rules: ['~allowed:*', '&*', '+@all'] };
  const env = useRedis('standalone', { user });

  test('does not go on undoing calls that were refused', async () => {
    const proxy = await env.proxy();
    const client = env.client({
      url: proxy.url,
      redis: { username: user.username, password: user.password },
    });
    const lock = client.getLock('name');
    expect(await failureOf(() => lock.tryLock({ leaseTime: '1h' }))).toMatchObject(unavailable(/NOPERM/));
    const semaphore = client.getSemaphore('stock');
    expect(await failureOf(() => semaphore.tryAcquire())).toMatchObject(unavailable(/NOPERM/));
    const sent = proxy.count();
    // Several times the pause between two tries at cleaning up.
    await sleep(1500);
    expect(proxy.count() - sent).toBe(0);
  });
});

describe('a server that refuses writes for a while', () => {
  const env = useRedis('standalone');

  test('still gets the release once it takes them again', async () => {
    const proxy = await env.proxy();
    const hold = await env.client({ url: proxy.url }).getLock('name').lock({ leaseTime: '1h' });
    const refuseNext = () => proxy.failNext('lock.release', 'MISCONF Redis is unable to persist to disk.');
    const refusing = range(4).reduce(
      (earlier) => earlier.then(refuseNext),
      Promise.resolve<unknown>(undefined),
    );
    await Promise.resolve();
    await expect(hold.release()).rejects.toMatchObject(unavailable(/MISCONF/));
    await refusing;
    await until(async () => (await env.admin.exists('name')) === 0);
  });
});

describe('a read-only server', () => {
  const env = useRedis('standalone', { replicas: 1 });

  test('is dialled at a bounded rate, however many calls it turns away', async () => {
    const [replica] = await env.topology.replicasOf(await env.topology.masterOf(''));
    const client = env.client({ url: replica!.url, commandTimeout: 1500 });
    const connections = async () => Number(await info(replica!, 'total_connections_received'));
    const before = await connections();
    const call = (index: number) =>
      failureOf(() => sleep(5 * index).then(() => client.getLock(`${index}`).tryLock()));
    const { result, took } = await timed(() => Promise.all(range(200).map(call)));
    expect(result).toMatchObject(result.map(() => ({ code: 'REDIS_UNAVAILABLE' })));
    expect((await connections()) - before).toBeLessThan(took / 30);
  });
});

describe('a server that has gone silent', () => {
  const env = useRedis('standalone');

  test('has its connection reset, so that the kernel stops resending a call that was reported as failed', async () => {
    const ending = deferred<string | undefined>();
    let silent = false;
    const relay = createServer({ allowHalfOpen: true }, (socket) => {
      const server = connect(env.topology.port, HOST).on('error', () => {});
      server.pipe(socket);
      socket.on('data', (bytes) => silent || server.write(bytes));
      socket.on('error', () => ending.resolve('a reset')).on('close', () => server.destroy());
      // Node reports a reset that comes right behind some data as an end. Only after a plain close can it still write.
      socket.on('end', () =>
        socket.write('.', (error) => ending.resolve(error ? 'a reset' : 'a plain close')),
      );
    });
    await once(relay.listen(0, HOST), 'listening');
    try {
      const url = `redis://${HOST}:${(relay.address() as AddressInfo).port}`;
      const lock = env.client({ url, commandTimeout: 1500 }).getLock('name');
      await lock.isLocked();
      silent = true;
      await expect(lock.forceUnlock()).rejects.toMatchObject(unavailable(/no usable answer/));
      expect(await ending.promise).toBe('a reset');
    } finally {
      relay.close();
    }
  });

  test("does not keep client.redis open for ioredis's usual two seconds after close()", async () => {
    const { pid } = await env.topology.masterOf('');
    const client = env.client();
    await client.redis.ping();
    const ended = once(client.redis, 'end');
    process.kill(pid, 'SIGSTOP');
    try {
      await client.close();
      expect((await timed(() => ended)).took).toBeLessThan(1900);
    } finally {
      process.kill(pid, 'SIGCONT');
    }
  });
});

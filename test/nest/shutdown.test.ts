import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { expect, it } from '@jest/globals';
import { Controller, Get, Global, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  ClientClosedError,
  currentHold,
  Locked,
  LockLostError,
  OnOneInstance,
  RedissonModule,
} from 'nestjs-redisson';
import { deferred, until } from '../support/until.js';
import { failureOf, heldName, useApps } from './apps.js';

const { redis, start, serve } = useApps();

class Jobs {
  @Locked('#{0}')
  async run(_name: string, job: () => unknown = heldName) {
    return job();
  }
}

/** Resolves once the job has begun under the lock `a`. The key is in Redis before the client knows. */
async function holding(jobs: Jobs, job: () => unknown) {
  const entered = deferred();
  const holder = jobs.run('a', () => (entered.resolve(), job()));
  await entered.promise;
  return { holder };
}

const hasWaiter = (name: string) => {
  const client = redis.client();
  return until(async () => (await client.inspect(name)).waiting === 1);
};

it('refuses waiters and new calls, and lets a holder finish with its nested calls', async () => {
  const app = await start({ providers: [Jobs] }, { shutdownTimeout: '6s' });
  const jobs = app.get(Jobs);
  const gate = deferred();
  const { holder } = await holding(jobs, () =>
    gate.promise.then(() => Promise.all([jobs.run('a'), jobs.run('b')])),
  );
  const waiter = failureOf(jobs.run('a'));

  const closing = app.close();
  expect(await waiter).toBeInstanceOf(ClientClosedError);
  await expect(jobs.run('c')).rejects.toBeInstanceOf(ClientClosedError);
  gate.resolve();
  expect(await holder).toEqual(['a', 'b']);
  await closing;
  expect(await redis.admin.exists('a', 'b', 'c')).toBe(0);
});

it('aborts and releases a holder that outlasts shutdownTimeout', async () => {
  const app = await start({ providers: [Jobs] }, { shutdownTimeout: 100 });
  const entered = deferred();
  const holder = failureOf(
    app.get(Jobs).run('a', () => {
      entered.resolve();
      return once(currentHold()!.signal, 'abort');
    }),
  );
  await entered.promise;
  await app.close();
  expect(await holder).toBeInstanceOf(LockLostError);
  expect(await redis.admin.exists('a')).toBe(0);
});

it("keeps locks working in every module's onModuleDestroy", async () => {
  const held: unknown[] = [];
  class Flusher extends Jobs {
    async onModuleDestroy() {
      held.push(await this.run('flush'));
    }
  }
  @Module({ providers: [{ provide: Flusher, useFactory: () => new Flusher() }] })
  class Feature {}
  @Global()
  @Module({ providers: [Flusher] })
  class Shared {}

  await (await start({ imports: [Feature, Shared], providers: [Flusher] })).close();
  expect(held).toEqual(['flush', 'flush', 'flush']);
});

it("serves every module's last hook, even that of a global module imported earlier, and after shutdownTimeout", async () => {
  const held: unknown[] = [];
  class Worker extends Jobs {
    async onApplicationShutdown() {
      await sleep(1200);
      held.push(await this.run('last'));
    }
  }
  @Global()
  @Module({ providers: [{ provide: Worker, useFactory: () => new Worker() }] })
  class Queues {}
  const imports = [Queues, RedissonModule.forRoot({ ...redis.options, shutdownTimeout: '1s' })];
  await (await (await Test.createTestingModule({ imports }).compile()).init()).close();
  expect(held).toEqual(['last']);
});

it('lets a holder finish before other modules close what it uses', async () => {
  const steps: string[] = [];
  const closing = deferred();
  const database = {
    beforeApplicationShutdown: () => closing.resolve(),
    onApplicationShutdown: () => void steps.push('database closed'),
  };
  const providers = [Jobs, { provide: 'database', useValue: database }];
  const app = await start({ providers }, { shutdownTimeout: '30s' });
  const { holder } = await holding(app.get(Jobs), async () => {
    await closing.promise;
    await sleep(100);
    steps.push('written');
  });
  await Promise.all([app.close(), holder]);
  expect(steps).toEqual(['written', 'database closed']);
});

it('hands leadership over before other modules close', async () => {
  class Nightly {
    leads?: number;
    @OnOneInstance('leader')
    async run() {}
    async onApplicationShutdown() {
      await until(async () => (this.leads = await redis.admin.exists('leader')) === 0);
    }
  }
  const app = await start({ providers: [Nightly] }, { shutdownTimeout: '60s' });
  const nightly = app.get(Nightly);
  await nightly.run();
  await app.close();
  expect(nightly.leads).toBe(0);
});

it('keeps every client open for a holder on any of them', async () => {
  class Reports extends Jobs {
    @Locked('there', { client: 'second' })
    async there() {
      return heldName();
    }
  }
  const imports = [RedissonModule.forRoot({ ...redis.options, name: 'second' })];
  const app = await start({ imports, providers: [Reports] }, { shutdownTimeout: '6s' });
  const reports = app.get(Reports);
  const refused = deferred();
  const { holder } = await holding(reports, () => refused.promise.then(() => reports.there()));
  const closing = app.close();
  await until(() =>
    reports.there().then(
      () => false,
      (error) => error instanceof ClientClosedError,
    ),
  );
  refused.resolve();
  expect(await holder).toBe('there');
  await closing;
});

it('answers 503 to a request that waits for a lock past shutdownTimeout', async () => {
  @Controller()
  class Orders {
    @Get()
    @Locked('busy')
    async get() {}
  }
  const { app, get } = await serve({ controllers: [Orders] });
  await redis.client().getLock('busy').lock();
  const response = get('/');
  await hasWaiter('busy');
  await app.close();
  expect(await (await response).json()).toMatchObject({ statusCode: 503, code: 'CLIENT_CLOSED' });
});

it.each([
  // Nothing ends this process but an empty event loop.
  ['app.close()', [0, null]],
  ['enableShutdownHooks', [null, 'SIGTERM']],
])('a process finishes its work on SIGTERM and exits, with %s', async (ending, exit) => {
  await redis.client().getLock('busy').lock();
  const program = fileURLToPath(new URL('../../build/test/nest/shutdown-app.js', import.meta.url));
  const child = spawn(process.execPath, [program, redis.topology.url, ending], {
    stdio: ['ignore', 'pipe', 'inherit'],
    timeout: 40_000,
    killSignal: 'SIGKILL',
  });
  const closed = once(child, 'close');
  let output = '';
  child.stdout.on('data', (text: Buffer) => (output += text.toString()));
  await until(() => output.includes('working'));
  child.kill('SIGTERM');
  expect(await closed).toEqual(exit);
  expect(output).toBe('working\nCLIENT_CLOSED\nfinished\n');
  expect(await redis.admin.exists('work')).toBe(0);
});

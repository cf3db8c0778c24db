import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import { Inject, Injectable, Module, type Provider, Scope } from '@nestjs/common';
import { LazyModuleLoader, ModuleRef } from '@nestjs/core';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Cron, ScheduleModule } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import {
  InvalidArgumentError,
  Locked,
  LockNotAcquiredError,
  OnOneInstance,
  RateLimited,
  RedissonClient,
} from 'nestjs-redisson';
import { until } from '../support/until.js';
import { failureOf, heldName, useApps } from './apps.js';

const { redis, compile, start, service, track } = useApps();

@Injectable()
class Stock {
  runs = 0;

  @Locked('stock', { waitTime: 0 })
  async take() {
    this.runs++;
    return heldName();
  }
}

/** What a call gives while a rival holds the lock, what one gives afterwards, and how often the method ran. */
async function contend(stock: Stock) {
  const rival = await redis.client().getLock('stock').lock();
  const refusal = await failureOf(stock.take());
  await rival.release();
  return [refusal, await stock.take(), stock.runs];
}
const GUARDED = [expect.any(LockNotAcquiredError), 'stock', 1];

describe('a decorated method is guarded', () => {
  it.each<[string, Provider]>([
    ['singleton', Stock],
    ['request-scoped', { provide: Stock, useClass: Stock, scope: Scope.REQUEST }],
    ['transient', { provide: Stock, useClass: Stock, scope: Scope.TRANSIENT }],
    ['factory', { provide: Stock, useFactory: () => new Stock() }],
    ['async factory', { provide: Stock, useFactory: async () => new Stock() }],
    ['transient factory', { provide: Stock, useFactory: () => new Stock(), scope: Scope.TRANSIENT }],
    ['value', { provide: Stock, useValue: new Stock() }],
  ])('in a module that does not import ours, on a provider of kind: %s', async (_, provider) => {
    @Injectable()
    class Shop {
      constructor(@Inject(Stock) readonly stock: Stock) {}
    }
    @Module({ providers: [provider, Shop] })
    class Feature {}

    const app = await start({ imports: [Feature] });
    expect(await contend((await app.resolve(Shop)).stock)).toEqual(GUARDED);
  });

  it('before init()', async () => {
    expect(await contend((await compile({ providers: [Stock] })).get(Stock))).toEqual(GUARDED);
  });

  it('in a lazily loaded module', async () => {
    @Module({ providers: [Stock] })
    class Lazy {}
    const loaded = await (await start({})).get(LazyModuleLoader).load(() => Lazy);
    expect(await contend(loaded.get(Stock))).toEqual(GUARDED);
  });

  it('in what a lazily loaded module leaves running, outside the lock of the call that loaded it', async () => {
    const timer = () => new Promise((resolve) => setTimeout(() => resolve([heldName()]), 1));
    @Module({ providers: [{ provide: 'background', useFactory: () => ({ held: timer() }) }] })
    class Lazy {}
    const app = await start({});
    const held = await app
      .get(RedissonClient)
      .getLock('stock')
      .withLock(async () => {
        const loaded = await app.get(LazyModuleLoader).load(() => Lazy);
        return loaded.get('background').held;
      });
    expect(held).toEqual([undefined]);
  });

  it('on an object from ModuleRef.create()', async () => {
    expect(await contend(await (await start({})).get(ModuleRef).create(Stock))).toEqual(GUARDED);
  });

  it('when inherited by a class with injected properties of its own', async () => {
    @Injectable()
    class Outlet extends Stock {
      @Inject(ModuleRef) modules!: ModuleRef;
    }
    const outlet = await service(Outlet);
    expect(await contend(outlet)).toEqual(GUARDED);
    expect(outlet.modules).toBeInstanceOf(ModuleRef);
  });

  it('on self-calls and calls to super, which re-enter', async () => {
    @Injectable()
    class Outlet extends Stock {
      @Locked('stock', { waitTime: 0 })
      override async take() {
        return super.take();
      }
      plain() {
        return this.take();
      }
    }
    const outlet = await service(Outlet);
    expect(await contend(outlet)).toEqual(GUARDED);
    expect(await outlet.plain()).toBe('stock');
  });

  it.each(['useClass', 'useFactory'])('in onModuleInit, with %s', async (kind) => {
    @Injectable()
    class Seeder extends Stock {
      held?: string;
      async onModuleInit() {
        this.held = await this.take();
      }
    }
    const provider = kind === 'useClass' ? Seeder : { provide: Seeder, useFactory: () => new Seeder() };
    expect((await start({ providers: [provider] })).get(Seeder).held).toBe('stock');
  });

  it('above and below @Cron and @OnEvent', async () => {
    const seen = new Set<string | undefined>();
    @Injectable()
    class Jobs {
      @Locked('above cron')
      @Cron('* * * * * *')
      async a() {
        seen.add(heldName());
      }
      @Cron('* * * * * *')
      @Locked('below cron')
      async b() {
        seen.add(heldName());
      }
      @Locked('above event #{0}')
      @OnEvent('sold')
      async c(_id: number) {
        seen.add(heldName());
      }
      @OnEvent('sold')
      @Locked('below event #{0}')
      async d(_id: number) {
        seen.add(heldName());
      }
    }
    const app = await start({
      imports: [ScheduleModule.forRoot(), EventEmitterModule.forRoot()],
      providers: [Jobs],
    });
    await app.get(EventEmitter2).emitAsync('sold', 7);
    await until(() => seen.size >= 4);
    expect(seen).toEqual(new Set(['above cron', 'below cron', 'above event 7', 'below event 7']));
  });
});

describe('two apps in one process', () => {
  it.each<[string, Provider]>([
    ['class', Stock],
    ['factory', { provide: Stock, useFactory: () => new Stock() }],
  ])('each use their own client for a %s provider', async (_, provider) => {
    const first = await start({ providers: [provider] }, { keyPrefix: 'first:' });
    const second = await start({ providers: [provider] }, { keyPrefix: 'second:' });
    await redis.client({ keyPrefix: 'first:' }).getLock('stock').lock();
    await expect(first.get(Stock).take()).rejects.toBeInstanceOf(LockNotAcquiredError);
    expect(await second.get(Stock).take()).toBe('stock');
    await first.close();
    expect(await second.get(Stock).take()).toBe('stock');
  });

  it('hand a shared value on to the app that still runs', async () => {
    const stock = new Stock();
    const providers = [{ provide: Stock, useValue: stock }];
    const first = await start({ providers });
    await stock.take();
    await first.close();
    await expect(stock.take()).rejects.toMatchObject({ code: 'CLIENT_CLOSED' });
    await start({ providers });
    expect(await stock.take()).toBe('stock');
  });

  it('lose no update between them', async () => {
    let count = 0;
    @Injectable()
    class Counter {
      @Locked('count')
      async add() {
        const read = count;
        await sleep(1);
        count = read + 1;
      }
    }
    const counters = [await service(Counter), await service(Counter)];
    await Promise.all(counters.flatMap((counter) => Array.from({ length: 25 }, () => counter.add())));
    expect(count).toBe(50);
  });

  it('run an @OnOneInstance job on one, and on the other once that has closed', async () => {
    @Injectable()
    class Job {
      @OnOneInstance()
      async run() {
        return heldName();
      }
    }
    const [first, second] = [await start({ providers: [Job] }), await start({ providers: [Job] })];
    for (let tick = 0; tick < 2; tick++) {
      expect([await first.get(Job).run(), await second.get(Job).run()]).toEqual(['Job.run', undefined]);
    }
    await first.close();
    expect(await until(() => second.get(Job).run())).toBe('Job.run');
  });
});

describe('a method that cannot be guarded is not run', () => {
  async function adviceOn(stock: Stock, call = stock.take()) {
    const error = await failureOf(call);
    expect(error).toBeInstanceOf(InvalidArgumentError);
    expect(error.message).toContain('Stock.take');
    expect(stock.runs).toBe(0);
    return error.message;
  }

  it('without the module, even while another app has it', async () => {
    await start({ providers: [Stock] });
    const app = track(await Test.createTestingModule({ providers: [Stock] }).compile());
    expect(await adviceOn(app.get(Stock))).toMatch(/RedissonModule\.forRoot/);
  });

  it('on an object that Nest does not know', async () => {
    await start({ providers: [Stock] });
    expect(await adviceOn(new Stock())).toMatch(/let Nest create/);
  });

  it('from a request-scoped factory', async () => {
    const app = await start({
      providers: [{ provide: Stock, useFactory: () => new Stock(), scope: Scope.REQUEST }],
    });
    expect(await adviceOn(await app.resolve(Stock))).toMatch(/useClass/);
  });

  it('from a constructor', async () => {
    @Injectable()
    class Eager extends Stock {
      call = this.take();
      handled = this.call.catch(() => undefined);
    }
    const eager = await service(Eager);
    expect(await adviceOn(eager, eager.call)).toMatch(/onModuleInit/);
  });

  it('without its object', async () => {
    const stock = await service(Stock);
    expect(await adviceOn(stock, stock.take.call(undefined))).toMatch(/bind it/);
  });

  it('when Redis is unavailable', async () => {
    const proxy = await redis.proxy();
    const stock = await service(Stock, { url: proxy.url, commandTimeout: '1s' });
    proxy.refuse();
    await expect(stock.take()).rejects.toMatchObject({ code: 'REDIS_UNAVAILABLE' });
    expect(stock.runs).toBe(0);
  });
});

describe('derived names', () => {
  function defineLedger() {
    @Injectable()
    class Ledger {
      @Locked()
      async credit() {
        return heldName();
      }
      @Locked({ waitTime: '1s' })
      async debit() {
        return heldName();
      }
      @RateLimited(1)
      async report() {
        return heldName();
      }
    }
    return Ledger;
  }

  it('are the class for locks and the method for limits, and follow a subclass', async () => {
    const Ledger = defineLedger();
    class Archive extends Ledger {}
    const app = await start({ providers: [Ledger, Archive] });
    const namesOf = async (ledger: Archive) => [
      await ledger.credit(),
      await ledger.debit(),
      await ledger.report(),
    ];
    expect(await namesOf(app.get(Ledger))).toEqual(['Ledger', 'Ledger', 'Ledger.report']);
    expect(await namesOf(app.get(Archive))).toEqual(['Archive', 'Archive', 'Archive.report']);
    expect(redis.logs).toEqual([]);
  });

  it.each([Scope.DEFAULT, Scope.REQUEST])(
    'stop the start when two classes would share a limit (scope %d)',
    async (scope) => {
      const [One, Other] = [defineLedger(), defineLedger()];
      await expect(start({ providers: [One, { provide: 'other', useClass: Other, scope }] })).rejects.toThrow(
        "Two classes are named Ledger, so each one's Ledger.report",
      );
    },
  );

  it('let two classes share a lock', async () => {
    const define = () => {
      class Till {
        @Locked()
        async open() {
          return heldName();
        }
      }
      return Till;
    };
    const tills = [define(), define()];
    const app = await start({ providers: tills });
    expect(await Promise.all(tills.map((till) => app.get(till).open()))).toEqual(['Till', 'Till']);
    expect(redis.logs).toEqual([]);
  });

  it('draw no warning for one class provided twice', async () => {
    const Ledger = defineLedger();
    await start({ providers: [Ledger, { provide: 'again', useClass: Ledger }] });
    expect(redis.logs).toEqual([]);
  });
});

it('shows no password when a decorated service is logged', async () => {
  await redis.admin.call('ACL', 'SETUSER', 'shop', 'on', '>hunter2', '~*', '&*', '+@all');
  const stock = await service(Stock, { redis: { username: 'shop', password: 'hunter2' } });
  expect(inspect(stock, { depth: null, showHidden: true })).not.toContain('hunter2');
});

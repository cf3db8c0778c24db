import { describe, expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import {
  currentHold,
  Locked,
  LockNotAcquiredError,
  ReadLocked,
  UnitOfWork,
  unitOfWork,
} from 'nestjs-redisson';
import { Observable, of } from 'rxjs';
import { heldName, useApps } from './apps.js';

const { redis, decorated, serve } = useApps();

describe('@UnitOfWork()', () => {
  class Checkout {
    readonly shop = 'shop';

    @UnitOfWork()
    async run<T>(job: (shop: string) => T) {
      return job(this.shop);
    }
  }

  it('needs no client, and keeps locks until the method has settled either way', async () => {
    const take = await decorated(Locked('stock'));
    const kept = await new Checkout().run(async (shop) => [
      shop,
      await take(heldName),
      await redis.admin.exists('stock'),
    ]);
    expect(kept).toEqual(['shop', 'stock', 1]);
    expect(await redis.admin.exists('stock')).toBe(0);

    const failure = new Error('rolled back');
    await expect(new Checkout().run(() => take(heldName).then(() => Promise.reject(failure)))).rejects.toBe(
      failure,
    );
    expect(await redis.admin.exists('stock')).toBe(0);
  });

  it('keeps the metadata of decorators below it', async () => {
    @Controller()
    class Orders {
      @UnitOfWork()
      @Get('order')
      async order() {
        return 'placed';
      }
    }
    expect(await (await (await serve({ controllers: [Orders] })).get('/order')).text()).toBe('placed');
    expect(Orders.prototype.order.name).toBe('order');
  });

  it('refuses an Observable, declared or not', async () => {
    const advice = 'Feed.items: an Observable would run after the unit has ended';
    const anywhere = UnitOfWork() as MethodDecorator;
    expect(() => {
      class Feed {
        @anywhere
        items(): Observable<number> {
          return of(1);
        }
      }
      return Feed;
    }).toThrow(advice);

    class Feed {
      @anywhere
      items() {
        return of(1);
      }
    }
    expect(() => new Feed().items().subscribe()).toThrow(advice);
    await expect(Promise.resolve().then(() => new Feed().items())).rejects.toThrow(advice);
  });

  it('needs parentheses, and nothing in them', () => {
    const call = UnitOfWork as (...args: unknown[]) => unknown;
    expect(() => call({}, 'run', { value() {} })).toThrow('needs parentheses');
    expect(() => call({ client: 'a' })).toThrow('takes no arguments');
  });
});

describe('reentrant: false', () => {
  it.each([Locked, ReadLocked])("does not enter its caller's lock: %#", async (decorator) => {
    const options = { reentrant: false, waitTime: 0 };
    class Stock {
      @Locked('stock')
      async sell() {
        return this.listen();
      }
      @decorator('stock', options)
      async listen() {}
    }
    const { app } = await serve({ providers: [Stock] });
    await expect(app.get(Stock).sell()).rejects.toBeInstanceOf(LockNotAcquiredError);
    await app.get(Stock).listen();
  });

  it("runs outside its caller's holds and unit, while its own nested calls re-enter", async () => {
    const client = redis.client();
    class Audit {
      @Locked('audit', { reentrant: false })
      async record() {
        return [currentHold('outer'), await this.nested()];
      }
      @Locked('audit', { waitTime: 0 })
      async nested() {
        return heldName();
      }
    }
    const audit = (await serve({ providers: [Audit] })).app.get(Audit);
    await unitOfWork(async () => {
      expect(await client.getLock('outer').withLock(() => audit.record())).toEqual([undefined, 'audit']);
      expect([await redis.admin.exists('outer'), await redis.admin.exists('audit')]).toEqual([1, 0]);
    });
  });
});

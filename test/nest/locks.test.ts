import { describe, expect, it } from '@jest/globals';
import { SetMetadata } from '@nestjs/common';
import {
  Cached,
  CacheEvict,
  CachePut,
  currentHold,
  InvalidArgumentError,
  Locked,
  LockLostError,
  LockNotAcquiredError,
  LockUpgradeError,
  OnOneInstance,
  RateLimited,
  ReadLocked,
  WriteLocked,
} from 'nestjs-redisson';
import { until } from '../support/until.js';
import { failureOf, heldName, useApps } from './apps.js';

const { redis, service, decorated } = useApps();

describe('a key', () => {
  it.each<[string, unknown[], string]>([
    ['inventory', [], 'inventory'],
    ['order:#{0.id}', [{ id: 42 }], 'order:42'],
    ['#{1}:#{0.user.tags.0}', [{ user: { tags: ['new'] } }, 0], '0:new'],
    ['{#{0}}:#{1}', [10n, false], '{10}:false'],
    ['text:#{0}', ['#{1} $& *'], 'text:#{1} $& *'],
  ])('%s is filled from the arguments', async (template, args, name) => {
    const run = await decorated(Locked(template));
    expect(await run(...args, async () => [heldName(), await redis.admin.exists(name)])).toEqual([name, 1]);
    expect(await redis.admin.exists(name)).toBe(0);
  });

  it('whose placeholder finds nothing, or an object, is an error', async () => {
    const run = await decorated(Locked('order:#{0.id}'));
    const ids = [undefined, null, '', NaN, {}, [1], new Date(NaN), () => 1, Symbol('id')];
    for (const order of [undefined, null, ...ids.map((id) => ({ id }))]) {
      const error = await failureOf(run(order, heldName));
      expect(error).toBeInstanceOf(InvalidArgumentError);
      expect((error as InvalidArgumentError).detail).toContain('#{0.id} in the key "order:#{0.id}"');
    }
  });

  it('may have a hash tag, and # as a separator', async () => {
    const run = await decorated(Locked('{shop}:{#{0}}:order#{0}#lines#2'));
    expect(await run(7, heldName)).toBe('{shop}:{7}:order7#lines#2');
  });

  it('from a function must be text', async () => {
    const run = await decorated(Locked((key: unknown) => key as string));
    for (const key of [undefined, '', 7, [], ['a', undefined], Promise.resolve('a'), 'x'.repeat(1025)]) {
      await expect(run(key, heldName)).rejects.toBeInstanceOf(InvalidArgumentError);
    }
  });

  it.each([
    ['templates', Locked(['acct:#{0}', 'acct:#{1}'], { waitTime: 0 })],
    ['a function', Locked((from: string, to: string) => [`acct:${from}`, `acct:${to}`], { waitTime: 0 })],
  ])('list from %s takes all or none', async (_, decorator) => {
    const run = await decorated(decorator);
    expect(await run('b', 'a', () => redis.keys('acct:*'))).toEqual(['acct:a', 'acct:b']);
    expect(await run('a', 'a', heldName)).toBe('acct:a');
    await redis.client().getLock('acct:b').lock();
    await expect(run('a', 'b', heldName)).rejects.toBeInstanceOf(LockNotAcquiredError);
    await until(async () => (await redis.admin.exists('acct:a')) === 0);
  });
});

describe('a mistake in a decorator is reported when the class is defined', () => {
  it.each<[unknown, string]>([
    [Locked(''), 'non-empty'],
    [Locked([]), 'at least 1'],
    [Locked(null as never), 'non-empty'],
    [Locked('order:#{id}'), 'position'],
    [Locked('order:#{0'), 'position'],
    [Locked('order:${id}'), '"${id}" in the key "order:${id}" is not a placeholder'],
    [Locked('order:{0.id}'), '"{0.id}" in the key'],
    [Locked('order:#{0}:{1}'), '"{1}" in the key'],
    [Locked('order:#0'), '"#0" in the key'],
    [Locked('#id'), '"#id" in the key'],
    [Locked('a', { waitTime: -1 }), 'waitTime'],
    [Locked('a', { leaseTime: 0 }), 'leaseTime'],
    [Locked('a', { ttl: 1 } as never), 'no option "ttl"'],
    [Locked('a', { observable: 'yes' as never }), 'observable'],
    [Locked('a', { tokenTtl: '1h' }), 'tokenTtl needs fenced'],
    [ReadLocked('a', { fair: true } as never), 'no option "fair"'],
    [RateLimited(0), 'The limit'],
    [RateLimited(1.5), 'The limit'],
    [RateLimited(1, { burst: 2 }), 'burst needs per'],
    [RateLimited(1, { per: 'often' }), 'per'],
    [RateLimited(1, { key: ['a', 'b'] as never }), 'one'],
    [Cached('a', {} as never), 'ttl'],
    [Cached('a', undefined as never), 'needs options with a ttl'],
    [CacheEvict('a', null as never), 'must be an object'],
  ])('case %#', (decorator, cause) => {
    const define = () => {
      class Orders {
        @(decorator as MethodDecorator)
        async place() {}
      }
      return Orders;
    };
    expect(define).toThrow(InvalidArgumentError);
    expect(define).toThrow(/^@\w+ on Orders\.place: /);
    expect(define).toThrow(cause);
  });

  it('such as a static method', () => {
    expect(() => {
      class Orders {
        @Locked('a')
        static async place() {}
      }
      return Orders;
    }).toThrow('only on instance methods');
  });
});

it.each(
  Object.entries({
    Locked,
    ReadLocked,
    WriteLocked,
    RateLimited,
    OnOneInstance,
    Cached,
    CachePut,
    CacheEvict,
  }),
)('@%s without parentheses is refused', (name, factory) => {
  const bare = factory as unknown as MethodDecorator;
  expect(() => {
    class Shop {
      @bare
      async buy() {}
    }
    return Shop;
  }).toThrow(`@${name} on buy needs parentheses`);
});

describe('@Locked', () => {
  it("passes on the method's own error, and releases", async () => {
    const run = await decorated(Locked('a'));
    const own = new Error('own');
    await expect(run(() => Promise.reject(own))).rejects.toBe(own);
    expect(await redis.admin.exists('a')).toBe(0);
  });

  it('aborts the signal and rejects when leaseTime is overrun', async () => {
    const run = await decorated(Locked('a', { leaseTime: 500 }));
    const overrun = () => {
      const { signal } = currentHold()!;
      return until(() => signal.aborted);
    };
    await expect(run(overrun)).rejects.toBeInstanceOf(LockLostError);
  });

  it('gives growing tokens only when fenced', async () => {
    const token = () => currentHold('a')!.fencingToken;
    const fenced = await decorated(Locked('a', { fenced: true, fair: true }));
    const first = (await fenced(token)) as number;
    expect(await fenced(token)).toBeGreaterThan(first);
    expect(await (await decorated(Locked('a')))(token)).toBeUndefined();
  });

  it('gives its token through the permits of limits below it', async () => {
    const run = await decorated(Locked('a', { fenced: true }), RateLimited(2), RateLimited(3, { key: 'b' }));
    const [innermost, own] = (await run(() =>
      [currentHold(), currentHold('a')].map((hold) => hold!.fencingToken),
    )) as number[];
    expect(own).toBeGreaterThan(0);
    expect(innermost).toBe(own);
  });

  it('grants in order of arrival across apps when fair', async () => {
    const client = redis.client();
    const apps = [await decorated(Locked('a', { fair: true })), await decorated(Locked('a', { fair: true }))];
    const hold = await client.getFairLock('a').lock();
    const order: number[] = [];
    const calls: Promise<unknown>[] = [];
    for (const [turn, app] of [0, 0, 1, 0, 1, 1].entries()) {
      calls.push(apps[app]!(() => order.push(turn)));
      await until(async () => (await client.inspect('a')).waiting === turn + 1);
    }
    await hold.release();
    await Promise.all(calls);
    expect(order).toEqual([0, 1, 2, 3, 4, 5]);
  });
});

describe('@ReadLocked and @WriteLocked', () => {
  it('let readers share and keep writers apart from them', async () => {
    const read = await decorated(ReadLocked('p', { waitTime: 0 }));
    const otherRead = await decorated(ReadLocked('p', { waitTime: 0 }));
    const write = await decorated(WriteLocked('p', { waitTime: 0 }));
    const locked = await decorated(Locked('p', { waitTime: 0 }));
    expect(await read(() => otherRead(heldName))).toBe('p');
    await expect(read(() => write(heldName))).rejects.toBeInstanceOf(LockNotAcquiredError);
    await expect(read(() => locked(heldName))).rejects.toBeInstanceOf(LockNotAcquiredError);
    await expect(write(() => read(heldName))).rejects.toBeInstanceOf(LockNotAcquiredError);
  });

  it('allow a read inside a write, and no write inside a read', async () => {
    expect(await (await decorated(WriteLocked('p'), ReadLocked('p')))(heldName)).toBe('p');
    const upgrade = await decorated(ReadLocked('p'), WriteLocked('p'));
    await expect(upgrade(heldName)).rejects.toBeInstanceOf(LockUpgradeError);
  });
});

describe('stacked decorators', () => {
  class Stack {
    @SetMetadata('above', 1)
    @Locked('outer')
    @SetMetadata('between', 2)
    @Locked('inner')
    @SetMetadata('below', 3)
    async run(_first?: number, _second?: number) {
      return [heldName(), currentHold('outer')?.name];
    }
  }

  it('are entered from top to bottom', async () => {
    const stack = await service(Stack);
    const inner = await redis.client().getLock('inner').lock();
    const call = stack.run();
    await until(() => redis.admin.exists('outer'));
    await inner.release();
    expect(await call).toEqual(['inner', 'outer']);
  });

  it("keep the method's name, length and metadata", () => {
    const method = Reflect.get(Stack.prototype, 'run');
    expect([method.name, method.length]).toEqual(['run', 2]);
    expect(['above', 'between', 'below'].map((key) => Reflect.getMetadata(key, method))).toEqual([1, 2, 3]);
  });
});

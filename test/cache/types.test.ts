import { serialize } from 'node:v8';
import { describe, expect, test } from '@jest/globals';
import { Exclude, Expose, instanceToPlain, Transform, Type } from 'class-transformer';
import fc from 'fast-check';
import { InvalidArgumentError, richCodec } from 'nestjs-redisson';
import { useBackends } from '../contract/backends.js';
import { useRedis } from '../support/use-redis.js';
import { Address, Badge, User } from './entities.js';
import { HOUR, mustNotLoad } from './support.js';

const redis = useRedis();

const ADDRESS = { city: 'Lyon', doorCode: 'secret-1234' };

class Admin extends User {}
class Point {
  x = 1;
}
class Money {
  cents = 150;
  toJSON() {
    return (this.cents / 100).toFixed(2);
  }
}
class Vault {
  #code = 1;
  get code() {
    return this.#code;
  }
}

describe.each(useBackends(redis))('on $backend', (on) => {
  const open = (options = {}) => on.client().getCache('things', { ...HOUR, ...options });
  /** What a miss returns, and then a hit in another client. */
  const missAndHit = async <T>(value: T, options = {}) => [
    await open(options).getOrLoad('a', () => value),
    await open(options).getOrLoad<T>('a', mustNotLoad),
  ];

  describe('with `type`', () => {
    const user = Object.assign(new User(), { badge: new Badge() });

    test.each<[string, unknown]>([
      ['an entity', user],
      ['a list', [user, new User()]],
      ['a page', { items: [user], total: 1 }],
      ['a list with its count', [[user], 1]],
      ['a subclass', new Admin()],
      ['null', null],
    ])('%s comes back as it was', async (_, value) => {
      for (const copy of await missAndHit(value, { type: User })) {
        expect(copy).toStrictEqual(value);
        expect(JSON.stringify(instanceToPlain(copy))).not.toContain('secret');
      }
      expect(on.logs).toEqual([]);
    });

    test('plain rows become instances, with what their fields declare', async () => {
      class Order {
        @Type(() => Date) at!: Date;
        @Type(() => Address) stops!: Address[];
      }
      const row = { at: '1970-01-01T00:00:00.000Z', stops: [ADDRESS] };
      const order = Object.assign(new Order(), { at: new Date(0), stops: [new Address()] });
      expect(await missAndHit([row], { type: Order })).toStrictEqual([[order], [order]]);
    });

    test('no constructor or transform runs, and cycles and toJSON() survive', async () => {
      let runs = 0;
      class Invoice {
        @Transform(() => runs++) total = new Money();
        self = this;
        constructor() {
          runs++;
        }
      }
      for (const copy of await missAndHit(new Invoice(), { type: Invoice })) {
        expect(copy.self).toBe(copy);
        expect(JSON.stringify(copy.total)).toBe('"1.50"');
      }
      expect(runs).toBe(1);
    });

    test('an entry that was stored without it is a miss', async () => {
      for (const options of [{}, { codec: richCodec }]) {
        await open(options).putAfter('a', () => ADDRESS);
        expect(await open({ type: Address }).get('a')).toBeUndefined();
      }
    });

    test.each<[string, unknown, RegExp]>([
      ['private fields', new Vault(), /Vault in "field", whose state is private/],
      ['a URL', new URL('https://example.com'), /URL in "field"/],
      ['an Error', new Error('no'), /Error in "field"/],
      ['a promise', Promise.resolve(), /Promise in "field"/],
      ['a function', () => {}, /function in "field"/],
      ['a second class of one name', new (class User {})(), /both named User/],
    ])('%s is an error', async (_, field, message) => {
      const load = open({ type: User }).getOrLoad('a', () => Object.assign(new User(), { field }));
      await expect(load).rejects.toThrow(InvalidArgumentError);
      await expect(load).rejects.toHaveProperty('detail', expect.stringMatching(message));
    });
  });

  test('richCodec returns what JSON cannot hold', async () => {
    const value = {
      date: new Date(5),
      big: 2n ** 70n,
      map: new Map<unknown, unknown>([[{ id: 1 }, new Set([new Date(1), undefined])]]),
      bytes: Buffer.from([0, 255]),
      missing: undefined,
      list: [undefined, NaN, -0, -Infinity, /a/gi, '\ud800'],
      ...JSON.parse('{"__proto__":{"admin":true}}'),
    };
    for (const copy of await missAndHit(value, { codec: richCodec })) {
      expect(copy).toStrictEqual(value);
      expect([copy.date instanceof Date, Buffer.isBuffer(copy.bytes), copy.admin]).toEqual([
        true,
        true,
        undefined,
      ]);
    }
    expect(on.logs).toEqual([]);
  });

  describe.each([
    ['JSON', {}],
    ['richCodec', { codec: richCodec }],
  ])('without `type`, in %s', (_, options) => {
    @Exclude()
    class Closed {
      code = 'secret';
    }
    class ForAdmins {
      @Expose({ groups: ['admin'] }) code = 'secret';
    }
    class Masked {
      @Transform(() => '***') code = 'secret';
    }
    class Parcel {
      @Type(() => Address) to = ADDRESS;
    }

    test.each<[string, unknown]>([
      ['an excluded field', new User()],
      ['an inherited rule', new (class Flat extends Address {})()],
      ['an instance deep in plain data', { first: new Point(), page: [{ to: new Address() }] }],
      ['an excluded class', new Closed()],
      ['a group', new ForAdmins()],
      ['a transform', new Masked()],
      ['the rules of a @Type', new Parcel()],
    ])('a value with %s is returned itself and never stored', async (_, value) => {
      const cache = open(options);
      expect(await cache.getOrLoad('a', () => value)).toBe(value);
      await cache.putAfter('b', () => 'old');
      expect(await cache.putAfter('b', () => value)).toBe(value);
      expect([await cache.get('a'), await cache.get('b')]).toEqual([undefined, undefined]);
      expect(on.logs).toEqual([expect.stringMatching(/"things" is not stored.*`type`/)]);
      expect(on.logs.join()).not.toContain('secret');
    });

    test('a harmless instance is cached as plain data, with a warning', async () => {
      expect(await missAndHit(new Point(), options)).toStrictEqual([{ x: 1 }, { x: 1 }]);
      expect(on.logs).toEqual([expect.stringMatching(/instance of Point.*plain data.*`type`/)]);
    });
  });

  test.each<[unknown, RegExp]>([
    [new Money(), /Money in "field".*toJSON/],
    [{ toJSON: () => 1 }, /object in "field".*toJSON/],
    [Buffer.from('a'), /Buffer in "field"/],
    [new Date(NaN), /invalid Date/],
    [[undefined], /undefined in a list/],
    [-0, /-0/],
    [Object(1), /instance of Number/],
    [new URLSearchParams('a=1'), /URLSearchParams/],
    [new (class Rows extends Array {})(), /Rows/],
    [Object.assign([], { total: 1 }), /skips/],
    [{ [Symbol('id')]: 1 }, /skips/],
  ])('JSON stores %p as before, and warns once of the change', async (field, message) => {
    const cache = open();
    for (const key of ['a', 'b']) await cache.getOrLoad(key, () => ({ field }));
    expect(await cache.get('a')).toEqual(JSON.parse(JSON.stringify({ field })));
    expect(on.logs).toEqual([expect.stringMatching(message)]);
  });

  test('plain rows draw no warning', async () => {
    const row = Object.assign(Object.create(null), { at: new Date(), none: undefined, list: [{ a: null }] });
    await missAndHit([row]);
    expect(on.logs).toEqual([]);
  });

  test('a value past the size limit is returned, not stored, and warned of', async () => {
    const large = 'x'.repeat(8 * 2 ** 20);
    expect(await open().getOrLoad('a', () => large)).toHaveLength(large.length);
    const small = open({ maxValueBytes: 4 });
    await Promise.all([small.putAfter('b', () => 'é'), small.putAfter('c', () => 'éa')]);
    expect(await Promise.all(['a', 'b', 'c'].map((key) => small.get(key)))).toEqual([
      undefined,
      'é',
      undefined,
    ]);
    expect(on.logs).toEqual([expect.stringContaining('8388608 bytes'), expect.stringContaining('4 bytes')]);
  });
});

test('richCodec gives back any data', () => {
  const all = { withBigInt: true, withDate: true, withMap: true, withSet: true, withSparseArray: true };
  fc.assert(
    fc.property(fc.anything(all), (value) => {
      expect(richCodec.decode(richCodec.encode(value))).toEqual(value);
    }),
    { seed: 1 },
  );
});

test('an entry that names a class which the cache was not given is a miss', async () => {
  const cache = redis.client().getCache('things', { ...HOUR, type: User });
  const root = { body: 'process.exit(1)' };
  for (const name of ['Function', 'constructor', '__proto__']) {
    const bytes = serialize([root, new Map(), new Map([[name, [root]]])]);
    await redis.admin.set(cache.redisKey('a'), `typed:${bytes.toString('base64')}`);
    expect(await cache.get('a')).toBeUndefined();
  }
  await redis.admin.set(cache.redisKey('a'), 'typed:/w8');
  expect(await cache.getOrLoad('a', () => new User())).toStrictEqual(new User());
});

test('bad options are refused with their name', () => {
  const make = (options) => () => redis.client().getCache('things', { ...HOUR, ...options });
  for (const type of ['User', () => User, [], [User, undefined], null])
    expect(make({ type })).toThrow(/type must be a class/);
  expect(make({ type: User, codec: { encode: String, decode: String } })).toThrow(/codec of your own/);
  expect(make({ maxValueBytes: '1mb' })).toThrow(/maxValueBytes/);
  expect(() => richCodec.encode(new Point())).toThrow(/instance of Point/);
  expect(make({ type: User, codec: richCodec })).not.toThrow();
});

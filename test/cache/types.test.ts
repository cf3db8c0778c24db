import { deepStrictEqual } from 'node:assert';
import { isDeepStrictEqual } from 'node:util';
import { serialize } from 'node:v8';
import { describe, expect, test } from '@jest/globals';
import { Exclude, instanceToPlain, Transform, Type } from 'class-transformer';
import fc from 'fast-check';
import { richCodec } from 'nestjs-redisson';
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
class Status {
  static readonly ACTIVE = new Status();
}
const pins = new WeakMap<object, number>();
class Card {
  constructor() {
    pins.set(this, 1234);
  }
  pin() {
    return pins.get(this);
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

  describe.each([
    ['no option', {}],
    ['`type`', { type: User }],
    ['richCodec', { codec: richCodec }],
  ])('with %s', (_, options) => {
    const user = Object.assign(new User(), { badge: new Badge() });

    test.each<[string, unknown]>([
      ['an entity', user],
      ['a list', [user, new User()]],
      ['a page', { items: [user], total: 1 }],
      ['a list with its count', [[user], 1]],
      ['a subclass', new Admin()],
      ['null', null],
    ])('%s comes back as it was, with its serializer rules', async (_, value) => {
      for (const copy of await missAndHit(value, options)) {
        expect(copy).toStrictEqual(value);
        expect(JSON.stringify(instanceToPlain(copy))).not.toContain('secret');
      }
      expect(on.logs).toEqual([]);
    });

    test.each<[string, unknown, RegExp]>([
      ['private fields', new Vault(), /Vault in "field"/],
      ['state in a WeakMap', new Card(), /Card in "field"/],
      ['a constant of its class', Status.ACTIVE, /Status in "field"/],
      ['a URL', new URL('https://example.com'), /URL in "field"/],
      ['URLSearchParams', new URLSearchParams('a=1'), /URLSearchParams in "field"/],
      ['an Error', new Error('no'), /Error in "field"/],
      ['a promise', Promise.resolve(), /Promise in "field"/],
      ['a boxed number', Object(1), /Number in "field"/],
      ['an iterator', new Set([1]).values(), /object in "field"/],
      ['a function', { toJSON: () => 1 }, /function in "toJSON"/],
      ['a symbol as a key', { [Symbol('id')]: 1 }, /object in "field"/],
      [
        'a getter',
        Object.defineProperty({}, 'now', { get: Date.now, enumerable: true }),
        /object in "field"/,
      ],
      ['a field that is not enumerable', Object.defineProperty({}, 'id', { value: 1 }), /object in "field"/],
      ['an inherited field', Object.create({ id: 1 }), /object in "field"/],
      ['a proxy', new Proxy({}, { get: () => 0 }), /object in "field"/],
      ['a Map with a field', Object.assign(new Map(), { total: 1 }), /Map in "field"/],
      ['a Buffer with a field', Object.assign(Buffer.from('a'), { type: 'png' }), /Buffer in "field"/],
      ['a second class of one name', new (class User {})(), /both named User/],
    ])('a value with %s is returned itself, never stored, and logged once', async (_, field, reason) => {
      const [cache, value] = [open(options), Object.assign(new User(), { field })];
      expect(await cache.getOrLoad('a', () => value)).toBe(value);
      await cache.putAfter('b', () => 'old');
      expect(await cache.putAfter('b', () => value)).toBe(value);
      expect([await cache.get('a'), await cache.get('b')]).toEqual([undefined, undefined]);
      expect(on.logs).toEqual([expect.stringMatching(reason)]);
      expect(on.logs.join()).not.toContain('secret');
    });
  });

  test.each<[string, unknown]>([
    ['a Date', new Date(5)],
    ['a BigInt', 2n ** 70n],
    ['a Map', new Map<unknown, unknown>([[{ id: 1 }, new Set([new Date(1), undefined])]])],
    ['a Buffer', Buffer.from([0, 255])],
    ['undefined', undefined],
    ['NaN', NaN],
    ['-0', -0],
    ['a RegExp', /a/gi],
    ['undefined in a list', [undefined]],
    ['a hole in a list', Object.assign([], { 2: 'c' })],
    ['a list with a field', Object.assign([1], { total: 1 })],
    ['a subclass of Array', class Rows extends Array {}.of(1, 2)],
    ['a harmless instance', new Point()],
    ['a field named __proto__', { at: new Date(0), ...JSON.parse('{"__proto__":{"admin":true}}') }],
  ])('%s comes back with no option', async (_, field) => {
    expect(await missAndHit({ field })).toStrictEqual([{ field }, { field }]);
    expect(on.logs).toEqual([]);
  });

  test('an invalid Date and an object without a prototype stay so', async () => {
    for (const [date, bare] of await missAndHit([new Date(NaN), Object.create(null)]))
      expect([date instanceof Date, date.getTime(), Object.getPrototypeOf(bare)]).toEqual([true, NaN, null]);
  });

  test('a typed array has its memory to itself', async () => {
    const vector = Float32Array.from({ length: 384 }, (_, index) => index / 7);
    const value = { odd: 'x', vector, bytes: Buffer.from('abc'), view: new DataView(new ArrayBuffer(3)) };
    for (const copy of await missAndHit(value)) {
      expect(copy).toStrictEqual(value);
      expect([copy.vector, copy.bytes, copy.view].map(({ buffer }) => buffer.byteLength)).toEqual([
        1536, 3, 3,
      ]);
      expect([copy.vector instanceof Float32Array, Buffer.isBuffer(copy.bytes)]).toEqual([true, true]);
    }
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
    for (const copy of await missAndHit(new Invoice())) {
      expect(copy.self).toBe(copy);
      expect(JSON.stringify(copy.total)).toBe('"1.50"');
    }
    expect(runs).toBe(1);
  });

  test('a large plain value with a cycle is stored', async () => {
    const tree: Record<string, unknown> = { text: 'x'.repeat(100_000) };
    tree.root = tree;
    for (const copy of await missAndHit(tree)) expect(copy.root).toBe(copy);
  });

  describe('with `type`', () => {
    test('plain rows become instances, with what the compiler declares for their fields', async () => {
      class Order {
        @Type(() => Address) stops!: Address[];
      }
      Reflect.defineMetadata('design:type', Date, Order.prototype, 'at');
      Reflect.defineMetadata('design:type', Address, Order.prototype, 'to');
      const row = { at: '1970-01-01T00:00:00.000Z', to: ADDRESS, stops: [ADDRESS] };
      const order = Object.assign(new Order(), { at: new Date(0), to: new Address(), stops: [ADDRESS] });
      const copies = await missAndHit([row], { type: Order });
      expect(copies).toStrictEqual([[order], [order]]);
      expect(JSON.stringify(instanceToPlain(copies))).not.toContain('secret');
    });

    test('a row that is too large to store is an instance too', async () => {
      expect(await open({ type: Address, maxValueBytes: 10 }).getOrLoad('a', () => ADDRESS)).toBeInstanceOf(
        Address,
      );
    });

    test('plain rows stay plain if the first class is Object', async () => {
      const row = { price: new Money() };
      expect(await missAndHit(row, { type: [Object, Money] })).toStrictEqual([row, row]);
    });

    test('a plain row that was stored without it is a miss or an instance, never plain', async () => {
      for (const options of [{}, { codec: richCodec }]) {
        await open(options).putAfter('a', () => ADDRESS);
        expect(await open({ type: Address }).get('a')).toBeUndefined();
      }
      await open().putAfter('a', () => ({ ...ADDRESS, since: new Date(0) }));
      expect(await open({ type: Address }).get('a')).toBeInstanceOf(Address);
    });
  });

  test('two classes with one name and one source are never taken for each other', async () => {
    const define = () =>
      class Account {
        password = 'secret';
      };
    const [Open, Closed] = [define(), define()];
    Exclude()(Closed.prototype, 'password');
    for (const names of [
      ['dtos', 'entities'],
      ['both', 'both'],
    ]) {
      const [one, other] = names.map((name) => on.client().getCache(name, HOUR));
      for (let round = 0; round < 2; round++) {
        await one.getOrLoad('open', () => new Open());
        await other.getOrLoad('closed', () => new Closed());
      }
      expect(await one.get('open')).toBeInstanceOf(Open);
      expect(await other.get('closed')).toBeInstanceOf(Closed);
    }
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

describe('generated values', () => {
  const anything = fc.anything({
    withBigInt: true,
    withDate: true,
    withMap: true,
    withSet: true,
    withNullPrototype: true,
    withTypedArray: true,
    withUnicodeString: true,
  });
  const { nested } = fc.letrec((tie) => ({
    nested: fc.oneof(
      { maxDepth: 3 },
      anything,
      fc.sparseArray(anything, { maxLength: 50 }),
      fc.uint8Array().map((bytes) => Buffer.from(bytes)),
      fc.array(tie('nested'), { maxLength: 3 }),
      fc
        .tuple(
          fc.constantFrom(User, Admin, Money),
          fc.record({ field: tie('nested') }, { noNullPrototype: true }),
        )
        .map(([type, fields]) => Object.assign(new type(), fields)),
    ),
  }));

  test.each([{}, { near: { maxEntries: 10 } }])(
    'come back equal from a miss, a hit and a record, with %j',
    async (options) => {
      const cache = redis.client().getCache('things', { ...HOUR, ...options });
      const once = redis.client().getOnce('things', HOUR);
      let key = 0;
      await fc.assert(
        fc.asyncProperty(nested, async (field) => {
          const value = { field };
          const copies = [
            await cache.getOrLoad(++key, () => value),
            await cache.get(key),
            await cache.get(key),
          ];
          copies.push(await once.run(key, () => value), await once.run(key, mustNotLoad));
          for (const copy of copies) deepStrictEqual(copy, value);
        }),
        { seed: 22, numRuns: 300 },
      );
      expect(redis.logs).toEqual([]);
    },
  );

  test('are stored as JSON exactly if JSON gives them back', async () => {
    const cache = redis.client().getCache('things', HOUR);
    await fc.assert(
      fc.asyncProperty(fc.oneof(fc.jsonValue(), fc.array(fc.anything())), async (value) => {
        await cache.putAfter('a', () => value);
        const json = JSON.stringify(value);
        const stored = await redis.admin.get(cache.redisKey('a'));
        expect(stored === json).toBe(isDeepStrictEqual(JSON.parse(json), value));
      }),
      { seed: 22, numRuns: 300 },
    );
  });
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

test('a codec of your own can build on richCodec', () => {
  const value = { at: new Date(5), point: new Point() };
  expect(richCodec.decode(richCodec.encode(value))).toStrictEqual(value);
  expect(() => richCodec.encode(new Vault())).toThrow(/instance of Vault/);
});

test('bad options are refused with their name', () => {
  const make = (options) => () => redis.client().getCache('things', { ...HOUR, ...options });
  for (const type of ['User', () => User, [], [User, undefined], null])
    expect(make({ type })).toThrow(/type must be a class/);
  expect(make({ type: User, codec: { encode: String, decode: String } })).toThrow(/codec of your own/);
  expect(make({ maxValueBytes: '1mb' })).toThrow(/maxValueBytes/);
  expect(make({ type: User, codec: richCodec })).not.toThrow();
});

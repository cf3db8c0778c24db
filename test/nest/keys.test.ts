import { describe, expect, it } from '@jest/globals';
import { assert, jsonValue, property } from 'fast-check';
import { Cached, InvalidArgumentError, Locked } from 'nestjs-redisson';
import { compileTemplate } from '../../lib/nest/key-template.js';
import { heldName, useApps } from './apps.js';

const { decorated } = useApps();
const keyOf = (template: string, ...args: unknown[]) => compileTemplate(template)(args);

class OrderId {
  readonly #text: string;
  constructor(text: string) {
    this.#text = text;
  }
  toString() {
    return this.#text;
  }
}

describe('a placeholder', () => {
  it.each([
    [new OrderId('o-7'), 'o-7'],
    [new URL('https://example.com/a'), 'https://example.com/a'],
    [new Date(1), '1970-01-01T00:00:00.001Z'],
    [
      { toISOString: () => '1970-01-01T00:00:00.002Z', toString: () => 'Thursday' },
      '1970-01-01T00:00:00.002Z',
    ],
    [Buffer.from([0xff, 0xfe]), 'fffe'],
  ])('gives the text of an id, a date or bytes: %#', async (id, text) => {
    const run = await decorated(Locked('order:#{0.id}'));
    expect(await run({ id }, heldName)).toBe(`order:${text}`);
  });

  it.each([
    {},
    Object.create(null),
    new Map([[1, 2]]),
    new (class Order {})(),
    Promise.resolve(1),
    { toString: 'text' },
    { toString: () => 7 },
    new OrderId(''),
    new OrderId('order [object Object]'),
    new OrderId(Buffer.from([0xff]).toString()),
    Buffer.alloc(0),
  ])('refuses an object whose text does not set it apart: %#', (id) => {
    expect(() => keyOf('#{0}', id)).toThrow('#{0|hash}');
    expect(() => keyOf('#{0?}', id)).toThrow(InvalidArgumentError);
  });

  it.each(['#{0?.id}', '#{0.a?.b?}', '#{0|json}', '#{0|hash?}', '#{?}'])('cannot be %s', (template) => {
    expect(() => compileTemplate(template)).toThrow('#{2?} or #{3|hash}');
  });
});

describe('an optional part', () => {
  it('is suggested for a missing argument', () => {
    expect(() => keyOf('#{0}:#{1.page}', 'a')).toThrow('write #{1.page?}');
  });

  it('is the usual text when present, and a mark of its own for each way to be absent', () => {
    const values = ['a', 0, false, undefined, null, '', 'undefined', '(none)', '((none)'];
    expect(values.map((value) => keyOf('#{0?}', value))).toEqual([
      ...['a', '0', 'false', '(none)', '(null)', '(empty)'],
      ...['undefined', '((none)', '(((none)'],
    ]);
    expect(keyOf('#{0.filter.page?}:#{1?|hash}', {})).toBe('(none):(none)');
  });
});

describe('a hashed part', () => {
  const hash = (value: unknown) => keyOf('#{0|hash}', value);

  it('caches by a query, whatever the order of its properties', async () => {
    const run = await decorated(Cached('#{0|hash}:#{1?}', { cache: 'search', ttl: '1m' }));
    expect(await run({ q: 'tea', range: { from: 1, to: 2 } }, undefined, () => 'first')).toBe('first');
    expect(await run({ range: { to: 2, from: 1 }, q: 'tea' }, undefined, () => 'second')).toBe('first');
    expect(await run({ range: { to: 2, from: 1 }, q: 'tea' }, 2, () => 'third')).toBe('third');
  });

  it('is the same in every release', () => {
    // printf '%s' '{"a":[1,"x",null],"b":<"1970-01-01T00:00:00.000Z">}' | openssl sha256 -binary | basenc --base64url
    expect(hash({ b: new Date(0), a: [1, 'x', null] })).toBe('rsyjE9xvNz69r-gGpdi4AdtLvtArWXAkS5JVYXSASaA');
  });

  it('takes an instance as its properties, and skips undefined ones', () => {
    class Query {
      page?: number;
    }
    expect(hash(new Query())).toBe(hash({}));
    expect(hash(Object.assign(new Query(), { page: 1 }))).toBe(hash({ page: 1, size: undefined }));
  });

  it('differs for values that JSON would confuse', () => {
    const date = new Date(0);
    const values = [
      1,
      '1',
      1n,
      NaN,
      Infinity,
      null,
      'null',
      date,
      date.toISOString(),
      [],
      {},
      [undefined],
      [null],
    ];
    const all = [...values, new OrderId('1'), new OrderId('2'), /a/, /b/, ['a,b'], ['a', 'b'], ['b', 'a']];
    expect(new Set(all.map((value) => hash({ value }))).size).toBe(all.length);
  });

  it('is equal exactly for equal JSON', () => {
    const sorted = (value: unknown) =>
      JSON.stringify(value, (_, item) =>
        item?.constructor === Object
          ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1)))
          : item,
      );
    const seen = new Map<string, string>();
    assert(
      property(jsonValue({ maxDepth: 3 }), (value) => {
        const [key, text] = [hash([value]), sorted(value)];
        expect(hash([JSON.parse(text)])).toBe(key);
        expect(JSON.parse(seen.get(key) ?? text)).toEqual(JSON.parse(text));
        seen.set(key, text);
      }),
      { seed: 1, numRuns: 500 },
    );
  });

  it("keeps a getter's error out of the message", () => {
    const cause = new Error('no row at db-7.internal');
    const value = Object.defineProperty({}, 'id', {
      enumerable: true,
      get: () => {
        throw cause;
      },
    });
    expect(() => hash(value)).toThrow(
      expect.objectContaining({ cause, message: expect.not.stringContaining('db-7') }),
    );
  });

  const circular: Record<string, unknown> = {};
  circular.self = circular;
  class Secretive {
    readonly #id = Math.random();
    get id() {
      return this.#id;
    }
  }

  it.each([
    circular,
    new Set([1]),
    { [Symbol('gt')]: 1 },
    new Secretive(),
    new Date(NaN),
    () => 1,
    Symbol('a'),
  ])('refuses data that it cannot see whole: %#', (value) => {
    expect(() => hash({ value })).toThrow(/^#\{0\|hash\} in the key found data /);
  });
});

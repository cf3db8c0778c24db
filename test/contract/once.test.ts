import { describe, expect, it, jest } from '@jest/globals';
import { LockNotAcquiredError, ResultUnavailableError, richCodec, unitOfWork } from 'nestjs-redisson';
import { deferred, until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { useBackends } from './backends.js';

const redis = useRedis();
const rollBack = (fn: () => unknown) =>
  unitOfWork(async () => {
    await fn();
    throw new Error('rolled back');
  }).catch((error) => expect(error.message).toBe('rolled back'));

describe.each(useBackends(redis))('getOnce() in $backend', (on) => {
  const open = (options = {}, name = 'hooks') => on.client().getOnce(name, { ttl: '1h', ...options });

  /** Starts a run that lasts until `end` is resolved or rejected. */
  async function running(once = open()) {
    const [entered, end] = [deferred(), deferred<string>()];
    const outcome = once.run('key', () => (entered.resolve(), end.promise)).catch((error) => error.message);
    await entered.promise;
    return { end, outcome };
  }

  it('runs once for a rush of duplicates, and gives them and later ones its result', async () => {
    const runners = [open(), open(), open()];
    const work = jest.fn(async () => ({ id: 7 }));
    const results = await Promise.all(Array.from({ length: 60 }, (_, n) => runners[n % 3]!.run('key', work)));
    expect([...results, await open().run('key', work)]).toEqual(Array(61).fill({ id: 7 }));
    expect(work).toHaveBeenCalledTimes(1);
  });

  it.each([undefined, null, false, 0, '', '!'])('records the result %j', async (result) => {
    await open().run(1, () => result);
    expect(await open().run('1', () => 'again')).toBe(result);
  });

  it('keeps names and keys apart', async () => {
    const pairs = [
      ['a', 'b:c'],
      ['a:b', 'c'],
      ['a', '{c}'],
      ['a', 'c'],
      ['b', 'c'],
    ] as const;
    for (const [name, key] of pairs)
      expect(await open({}, name).run(key, () => name + ' ' + key)).toBe(`${name} ${key}`);
  });

  it('records no failure, so a duplicate that waited takes over', async () => {
    const first = await running();
    const duplicate = open().run('key', () => 'second');
    first.end.reject(new Error('failed'));
    expect([await first.outcome, await duplicate]).toEqual(['failed', 'second']);
  });

  it('gives a long result to the duplicates that waited for it', async () => {
    const result = 'x'.repeat(100_000);
    const first = await running();
    const duplicates = [open(), open()].map((once) => once.run('key', () => 'twice'));
    first.end.resolve(result);
    expect(await Promise.all([first.outcome, ...duplicates])).toEqual([result, result, result]);
  });

  it('refuses a duplicate whose waitTime ends during the run', async () => {
    const first = await running();
    await expect(open({ waitTime: 0 }).run('key', () => 'no')).rejects.toBeInstanceOf(LockNotAcquiredError);
    await expect(open().run('key', () => 'no', { waitTime: 20 })).rejects.toThrow(
      /still running after 20 ms/,
    );
    first.end.resolve('first');
    await first.outcome;
    expect(await open({ waitTime: 0 }).run('key', () => 'no')).toBe('first');
  });

  it('runs again after forget(), or when ttl ends', async () => {
    const once = open();
    await once.run('key', () => 1);
    expect([await once.forget('key'), await once.forget('key')]).toEqual([true, false]);
    expect(await open({ ttl: 50 }).run('key', () => 2)).toBe(2);
    await until(async () => (await once.run('key', () => 3)) === 3);
  });

  it('gives duplicates the types of the first result, with no option', async () => {
    class Payment {
      at = new Date(5);
      cents = 5n;
    }
    expect(await open().run('key', () => new Payment())).toStrictEqual(new Payment());
    expect(await open().run('key', () => null)).toStrictEqual(new Payment());
  });

  it("uses the cache's codecs and types", async () => {
    class Receipt {
      at = new Date(5);
    }
    await open({ type: Receipt }).run('typed', () => new Receipt());
    expect(await open({ type: Receipt }).run('typed', () => null)).toStrictEqual(new Receipt());
    await open({ codec: richCodec }).run('rich', () => 5n);
    expect(await open({ codec: richCodec }).run('rich', () => 6n)).toBe(5n);
  });

  it.each([
    ['has a function', { retry() {} }],
    ['is too long', 'x'.repeat(200)],
  ])('records work whose result %s', async (_, result) => {
    const work = jest.fn(() => result);
    expect(await open({ maxValueBytes: 100 }).run('key', work)).toBe(result);
    await expect(open().run('key', work)).rejects.toThrow(ResultUnavailableError);
    await expect(open().run('key', work)).rejects.toThrow(/already run.*could not be stored/);
    expect(work).toHaveBeenCalledTimes(1);
    expect(on.logs).toEqual([expect.stringContaining('The work counts as done')]);
  });

  it('does not run again for a result that it cannot read', async () => {
    await open({ codec: { encode: () => 'not JSON', decode: () => 1 } }).run('key', () => 1);
    await expect(open().run('key', () => 2)).rejects.toThrow(/already run.*cannot read its result/);
  });

  it('refuses bad input, and work that calls for its own key', async () => {
    const once = open();
    expect(() => open({ ttl: undefined })).toThrow(/ttl must be/);
    expect(() => open({ tll: 1 })).toThrow(/no option "tll"/);
    await expect(once.run(undefined as never, () => 1)).rejects.toThrow(/key must be a non-empty string/);
    await expect(once.run('key', () => once.run('key', () => 1))).rejects.toThrow(/that same key/);
  });

  describe('in a unit of work', () => {
    it('keeps duplicates waiting until the unit has succeeded', async () => {
      const [once, other] = [open(), open()];
      await unitOfWork(async () => {
        await once.run('key', () => 'first');
        await expect(other.run('key', () => 'no', { waitTime: 0 })).rejects.toBeInstanceOf(
          LockNotAcquiredError,
        );
      });
      expect(await other.run('key', () => 'no')).toBe('first');
    });

    it('answers duplicates in the same unit, side by side or nested', async () => {
      const once = open();
      const work = jest.fn(async () => 'first');
      const run = () => once.run('key', work);
      await unitOfWork(async () => {
        expect(await Promise.all([run(), run(), unitOfWork(run)])).toEqual(['first', 'first', 'first']);
        await rollBack(run);
      });
      expect(await open().run('key', work)).toBe('first');
      expect(work).toHaveBeenCalledTimes(1);
    });

    it.each<[string, (run: () => Promise<unknown>) => Promise<unknown>]>([
      ['the unit fails', (run) => rollBack(run)],
      ['a savepoint fails in a unit that succeeds', (run) => unitOfWork(() => rollBack(run))],
      ['a savepoint succeeds in a unit that fails', (run) => rollBack(() => unitOfWork(run))],
      ['the middle one of three units fails', (run) => unitOfWork(() => rollBack(() => unitOfWork(run)))],
    ])('records nothing if %s', async (_, around) => {
      await around(() => open().run('key', () => 'undone'));
      expect(await open().run('key', () => 'again')).toBe('again');
    });

    it('runs again in the same unit after a savepoint has failed, or after forget()', async () => {
      const once = open();
      await unitOfWork(async () => {
        await rollBack(() => once.run('key', () => 'undone'));
        expect(await once.run('key', () => 'forgotten')).toBe('forgotten');
        expect(await once.forget('key')).toBe(true);
        expect(await once.run('key', () => 'kept')).toBe('kept');
      });
      expect(await open().run('key', () => 'no')).toBe('kept');
    });

    it('records nothing if the unit fails while the work is still running', async () => {
      let first!: Awaited<ReturnType<typeof running>>;
      await rollBack(async () => (first = await running()));
      first.end.resolve('undone');
      await first.outcome;
      expect(await open().run('key', () => 'again')).toBe('again');
    });

    it('records nothing if the client shuts down before the unit has ended', async () => {
      const client = on.client({ shutdownTimeout: 0 });
      await rollBack(async () => {
        await client.getOnce('hooks', { ttl: '1h' }).run('key', () => 'undone');
        await client.close();
      });
      expect(await open().run('key', () => 'again')).toBe('again');
    });
  });
});

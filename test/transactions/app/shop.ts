import { Injectable } from '@nestjs/common';
import { Cached, CacheEvict, CachePut, detached, Locked, UnitOfWork } from 'nestjs-redisson';
import { deferred } from '../../support/until.js';
import type { Library } from './libraries/library.js';

export interface Price {
  amount: number;
  /** Counts the changes of the row. */
  version: number;
}

export type Shop = InstanceType<ReturnType<typeof defineShop>>;

const PRICES = { cache: 'prices', ttl: '1h' };

/** The service under test. Every change of a counter reads and then writes, so only its lock protects it. */
export function defineShop(library: Library) {
  const { Transactional, query } = library;

  async function read(id: number): Promise<number> {
    return (await query<{ value: number }>('SELECT value FROM counters WHERE id = $1', [id]))[0]!.value;
  }

  async function write(id: number, value: number, change: number): Promise<void> {
    await query('UPDATE counters SET value = $2 WHERE id = $1', [id, value]);
    await query('INSERT INTO changes VALUES ($1, $2)', [id, change]);
  }

  async function add(id: number, change: number): Promise<void> {
    await write(id, (await read(id)) + change, change);
  }

  async function setPrice(id: number, amount: number): Promise<Price> {
    const [price] = await query<Price>(
      `WITH changed AS (UPDATE prices SET amount = $2, version = version + 1 WHERE id = $1 RETURNING *),
            noted AS (INSERT INTO past_prices SELECT * FROM changed)
       SELECT amount, version FROM changed`,
      [id, amount],
    );
    return price!;
  }

  @Injectable()
  class Shop {
    @Locked('counter:#{0}')
    @Transactional()
    async reserve(id: number): Promise<boolean> {
      const stock = await read(id);
      if (stock > 0) await write(id, stock - 1, -1);
      return stock > 0;
    }

    /** Safe even if its transaction is not followed. */
    @UnitOfWork()
    @Transactional()
    async checkOutAsUnit(id: number): Promise<void> {
      await this.reserve(id);
      await query('SELECT pg_sleep(0.03)');
    }

    @Transactional()
    @Locked('counter:#{0}')
    async increment(id: number): Promise<void> {
      await add(id, 1);
    }

    @Locked('counter:#{0}', { leaseTime: '3s' })
    async incrementBriefly(id: number): Promise<void> {
      await add(id, 1);
    }

    @Locked('counter:#{0}', { waitTime: '6s' })
    async incrementImpatiently(id: number): Promise<void> {
      await add(id, 1);
    }

    /** Books one of `seats` by counting rows, so the database sees no conflict. */
    @Locked('counter:#{0}')
    async book(id: number, seats: number): Promise<boolean> {
      const free = (await query('SELECT FROM changes WHERE id = $1', [id])).length < seats;
      if (free) await query('INSERT INTO changes VALUES ($1, 1)', [id]);
      return free;
    }

    read(id: number): Promise<number> {
      return read(id);
    }

    /** Takes 10, and has a listener take a fee of 1 without awaiting it. */
    async withdrawWithFee(id: number, listener: Listener, inTransaction: boolean): Promise<void> {
      const fees: Promise<void>[] = [];
      const [hasRead, withdrawn] = [deferred(), deferred()];
      const listen = {
        reentrant: () => this.chargeFee(id, withdrawn.promise, hasRead.resolve),
        detached: () => detached(() => this.chargeFee(id, withdrawn.promise)),
        'not reentrant': () => this.chargeFeeInTurn(id, withdrawn.promise),
      }[listener];
      // A listener that wrongly re-enters gets time to read the balance.
      const emit = () => {
        fees.push(listen());
        return listener === 'reentrant' ? hasRead.promise : query('SELECT pg_sleep(0.3)');
      };
      await (inTransaction ? this.withdrawInTransaction(id, emit) : this.withdraw(id, emit));
      withdrawn.resolve();
      await Promise.all(fees);
    }

    @Transactional()
    async withdrawInTransaction(id: number, emit: () => Promise<unknown>): Promise<void> {
      await this.withdraw(id, emit);
    }

    @Locked('counter:#{0}')
    async withdraw(id: number, emit: () => Promise<unknown>): Promise<void> {
      await emit();
      await add(id, -10);
    }

    @Locked('counter:#{0}')
    @Transactional({ propagation: 'new' })
    async chargeFee(id: number, withdrawn: Promise<void>, onRead?: () => void): Promise<void> {
      const balance = await read(id);
      onRead?.();
      await withdrawn;
      await write(id, balance - 1, -1);
    }

    @Locked('counter:#{0}', { reentrant: false })
    async chargeFeeInTurn(id: number, withdrawn: Promise<void>): Promise<void> {
      await this.chargeFee(id, withdrawn);
    }

    @Cached('#{0}', PRICES)
    async price(id: number): Promise<Price> {
      return (await query<Price>('SELECT amount, version FROM prices WHERE id = $1', [id]))[0]!;
    }

    @CacheEvict('#{0}', PRICES)
    async evictPrice(id: number, amount: number): Promise<Price> {
      return setPrice(id, amount);
    }

    @CachePut('#{0}', PRICES)
    async putPrice(id: number, amount: number): Promise<Price> {
      return setPrice(id, amount);
    }

    /** Does not tell the cache. */
    setPrice(id: number, amount: number): Promise<Price> {
      return setPrice(id, amount);
    }

    async sql(statement: string): Promise<void> {
      await query(statement);
    }
  }
  return Shop;
}

export type Listener = 'reentrant' | 'detached' | 'not reentrant';

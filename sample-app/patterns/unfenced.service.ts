import { Injectable } from '@nestjs/common';
import { Locked } from 'nestjs-redisson';
import { Database } from '../shop/database.js';

/**
 * Unsafe: a holder that freezes past its lease still writes, and hears
 * of the loss only afterwards.
 */
@Injectable()
export class UnfencedService {
  constructor(private readonly db: Database) {}

  @Locked('product:#{0}', { leaseTime: '2s' })
  async setPrice(id: number, price: number): Promise<void> {
    await this.db
      .updateTable('products')
      .set({ price })
      .where('id', '=', id)
      .execute();
  }
}

import { ConflictException, Injectable } from '@nestjs/common';
import { currentHold, Locked } from 'nestjs-redisson';
import { Database } from '../shop/database.js';

/**
 * Each holder gets a greater token than the last. One UPDATE both
 * stores the token and refuses an older one: either half alone still
 * loses the write. The column is a BIGINT NOT NULL DEFAULT 0.
 */
@Injectable()
export class FencedService {
  constructor(private readonly db: Database) {}

  @Locked('product:#{0}', { leaseTime: '2s', fenced: true })
  async setPrice(id: number, price: number): Promise<void> {
    const token = currentHold()!.fencingToken!;
    const { numUpdatedRows } = await this.db
      .updateTable('products')
      .set({ price, fencing_token: token })
      .where('id', '=', id)
      .where('fencing_token', '<=', token)
      .executeTakeFirst();
    if (numUpdatedRows === 0n)
      throw new ConflictException('A newer holder came first');
  }
}

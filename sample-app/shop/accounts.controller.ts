import { Body, Controller, Get, NotFoundException, Post, UnprocessableEntityException } from '@nestjs/common';
import { Locked } from 'nestjs-redisson';
import { z } from 'zod';
import { Database } from './database.js';

const AccountName = z.string().regex(/^[a-z]{1,40}$/);
const Transfer = z
  .strictObject({ from: AccountName, to: AccountName, amount: z.int().positive() })
  .refine(({ from, to }) => from !== to, '"from" and "to" must differ');
type Transfer = z.infer<typeof Transfer>;

interface Account {
  name: string;
  balance: number;
}

@Controller('accounts')
export class AccountsController {
  constructor(private readonly db: Database) {}

  @Get()
  list(): Promise<Account[]> {
    return this.db.selectFrom('accounts').selectAll().orderBy('name').execute();
  }

  /** A list of keys is taken all or nothing, so transfers in opposite directions cannot deadlock. */
  @Post('transfer')
  @Locked(({ from, to }: Transfer) => [`account:${from}`, `account:${to}`])
  async transfer(@Body({ schema: Transfer }) { from, to, amount }: Transfer): Promise<Account[]> {
    const [payer, payee] = await Promise.all([this.find(from), this.find(to)]);
    if (payer.balance < amount) throw new UnprocessableEntityException('Not enough money');
    payer.balance -= amount;
    payee.balance += amount;
    await this.db.transaction().execute(async (trx) => {
      for (const { name, balance } of [payer, payee])
        await trx.updateTable('accounts').set({ balance }).where('name', '=', name).execute();
    });
    return [payer, payee];
  }

  private async find(name: string): Promise<Account> {
    const account = await this.db
      .selectFrom('accounts')
      .selectAll()
      .where('name', '=', name)
      .executeTakeFirst();
    if (!account) throw new NotFoundException(`No account named ${name}`);
    return account;
  }
}

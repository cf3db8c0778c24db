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
  constructor(private readonly database: Database) {}

  @Get()
  list(): Promise<Account[]> {
    return this.database.query('SELECT * FROM accounts ORDER BY name');
  }

  /** A list of keys is taken all or nothing, so transfers in opposite directions cannot deadlock. */
  @Post('transfer')
  @Locked(({ from, to }: Transfer) => [`account:${from}`, `account:${to}`])
  async transfer(@Body({ schema: Transfer }) { from, to, amount }: Transfer): Promise<Account[]> {
    const [payer] = await Promise.all([this.find(from), this.find(to)]);
    if (payer.balance < amount) throw new UnprocessableEntityException('Not enough money');
    return this.database.query(
      'UPDATE accounts SET balance = balance + iif(name = ?1, -?3, ?3) WHERE name IN (?1, ?2) RETURNING *',
      from,
      to,
      amount,
    );
  }

  private async find(name: string): Promise<Account> {
    const [account] = await this.database.query<Account>('SELECT * FROM accounts WHERE name = ?', name);
    if (!account) throw new NotFoundException(`No account named ${name}`);
    return account;
  }
}

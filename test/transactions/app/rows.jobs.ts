// Real rows behind @Cached and @Once. Each job throws if a copy differs from what the database client returned.
import { deepStrictEqual, equal, notEqual, ok, rejects } from 'node:assert/strict';
import { PrismaPg } from '@prisma/adapter-pg';
import { PrismaClient } from '@prisma/client';
import { Exclude, instanceToPlain } from 'class-transformer';
import mongoose from 'mongoose';
import { Column, DataSource, Entity, ManyToOne, PrimaryColumn } from 'typeorm';
import type { JobContext } from '../../support/spawn.js';

const HOUR = { ttl: '1h' };
const mustNotRun = (): never => {
  throw new Error('It was not stored');
};

/** From a miss, a hit, a near cache, a first run and a duplicate. */
async function copiesOf<T>({ client }: JobContext, key: string, load: () => Promise<T>): Promise<T[]> {
  const cache = client.getCache<T>('rows', HOUR);
  const near = client.getCache<T>('rows', { ...HOUR, near: { maxEntries: 10 } });
  const once = client.getOnce<T>('rows', HOUR);
  const copies = [await cache.getOrLoad(key, load), await once.run(key, load)];
  for (const each of [cache, near, near]) copies.push(await each.getOrLoad(key, mustNotRun));
  copies.push(await once.run(key, mustNotRun));
  return copies;
}

export async function prismaRows(context: JobContext, url: string) {
  const prisma = new PrismaClient({ adapter: new PrismaPg({ connectionString: url }) });
  const row = await prisma.invoice.findFirstOrThrow();
  for (const copy of await copiesOf(context, 'row', () => prisma.invoice.findFirstOrThrow())) {
    deepStrictEqual(copy, row);
    deepStrictEqual([copy.total.plus(1).toString(), copy.id], ['20.99', 2n ** 60n]);
  }

  const extended = prisma.$extends({
    result: { invoice: { gross: { needs: { total: true }, compute: ({ total }) => total.times(2) } } },
  });
  for (const [copy] of await copiesOf(context, 'extended', () => extended.invoice.findMany()))
    deepStrictEqual(copy, { ...row, gross: row.total.times(2) });
  await prisma.$disconnect();
}

@Entity('customers')
class Customer {
  @PrimaryColumn('int') id!: number;
  @Column('text') @Exclude() password!: string;
}

@Entity('invoices')
class Invoice {
  @PrimaryColumn('bigint') id!: string;
  @Column('timestamptz', { name: 'issued_at' }) issuedAt!: Date;
  @Column('bytea') scan!: Buffer;
  @ManyToOne(() => Customer) customer!: Customer;
}

export async function typeOrmRows(context: JobContext, url: string) {
  const source = await new DataSource({ type: 'postgres', url, entities: [Customer, Invoice] }).initialize();
  const load = () => source.manager.findAndCount(Invoice, { relations: { customer: true } });
  const page = await load();
  equal(page[0][0]!.customer.password, 'secret');
  for (const copy of await copiesOf(context, 'page', load)) {
    deepStrictEqual(copy, page);
    deepStrictEqual(instanceToPlain(copy[0][0]).customer, { id: 1 });
    // TypeORM finds the table by the entity's class.
    await source.manager.save(copy[0]);
  }
  await source.destroy();
}

async function openOrders(url: string) {
  const connection = await mongoose.createConnection(url).asPromise();
  const Order = connection.model(
    'Order',
    new mongoose.Schema({
      total: mongoose.Schema.Types.Decimal128,
      placedAt: Date,
      scan: Buffer,
      lines: [new mongoose.Schema({ quantity: Number })],
    }),
  );
  const fields = { total: '19.99', placedAt: new Date(5), scan: Buffer.of(0, 255), lines: [{ quantity: 1 }] };
  const { _id } = await Order.create(fields);
  return { connection, Order, _id };
}

export async function mongooseRows(context: JobContext, url: string) {
  const { connection, Order, _id } = await openOrders(url);
  const load = () => Order.findById(_id).lean().orFail().exec();
  const row = await load();
  for (const copy of await copiesOf(context, 'lean', load)) {
    deepStrictEqual(copy, row);
    ok(copy._id.equals(_id));
    ok(await Order.exists({ _id: copy._id, total: copy.total }));
  }
  await connection.close();
}

export async function mongooseDocuments({ client }: JobContext, url: string, isTyped: boolean) {
  const { connection, Order, _id } = await openOrders(url);
  const options = { ...HOUR, ...(isTyped && { type: Order }) };
  const load = () => Order.findById(_id).orFail().exec();
  for (let round = 0; round < 2; round++) {
    const order = await client.getCache(`orders-${isTyped}`, options).getOrLoad('a', load);
    order.lines[0]!.quantity!++;
    await order.save();
  }
  equal((await load()).lines[0]!.quantity, 3);

  const once = client.getOnce(`orders-${isTyped}`, options);
  notEqual(await once.run('a', load), undefined);
  await rejects(once.run('a', mustNotRun), { code: 'RESULT_UNAVAILABLE' });
  await connection.close();
}

// Serves a cached row with a Date over GraphQL, and prints the answers to a miss and to a hit.
import { ApolloDriver } from '@nestjs/apollo';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Field, GraphQLModule, ObjectType, Query, Resolver } from '@nestjs/graphql';
import { Cached, RedissonModule } from 'nestjs-redisson';

const { url } = JSON.parse(process.argv[2]!);
const ORDERS = { cache: 'orders', ttl: '1m' };
let loads = 0;

@ObjectType()
class Order {
  @Field() placedAt!: Date;
}

function load(): Order {
  loads++;
  return { placedAt: new Date(0) };
}

@Resolver()
class OrderResolver {
  @Query(() => Order)
  @Cached('typed', { ...ORDERS, type: Order })
  async typed() {
    return load();
  }

  @Query(() => Order)
  @Cached('plain', ORDERS)
  async plain() {
    return load();
  }
}

@Module({
  imports: [
    RedissonModule.forRoot({ url }),
    GraphQLModule.forRoot({ driver: ApolloDriver, autoSchemaFile: true }),
  ],
  providers: [OrderResolver],
})
class AppModule {}

async function main() {
  const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
  await app.listen(0, '127.0.0.1');
  const request = {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ query: '{ typed { placedAt } plain { placedAt } }' }),
  };
  const ask = async () => (await fetch(`${await app.getUrl()}/graphql`, request)).json();
  const answers = { miss: await ask(), hit: await ask(), loads };
  await app.close();
  console.log(JSON.stringify(answers));
}

void main();

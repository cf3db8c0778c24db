// Calls busy and limited methods over every transport, and prints what each caller got.
import { once } from 'node:events';
import { ApolloDriver } from '@nestjs/apollo';
import {
  type ArgumentsHost,
  Catch,
  Controller,
  Inject,
  Injectable,
  Module,
  UseFilters,
  UseGuards,
} from '@nestjs/common';
import { APP_FILTER, NestFactory } from '@nestjs/core';
import { Context, GraphQLModule, Query, ResolveField, Resolver, Subscription } from '@nestjs/graphql';
import {
  ClientProxyFactory,
  GrpcMethod,
  GrpcStreamCall,
  MessagePattern,
  Transport,
} from '@nestjs/microservices';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { createClient } from 'graphql-ws';
import { Cached, Locked, RedissonClient, RedissonError, RedissonModule } from 'nestjs-redisson';
import { firstValueFrom, of, throwError } from 'rxjs';
import { io } from 'socket.io-client';
import WebSocket from 'ws';
import { grpcOptions } from './grpc.js';

const { url, filtered } = JSON.parse(process.argv[2]!);
const HOST = '127.0.0.1';
const Busy = () => Locked('secret-order', { waitTime: 0 });
const limiterOf = (client: RedissonClient) => client.getRateLimiter('secret-limit', { rate: 1, per: '1h' });

@Injectable()
class Limit {
  @Inject(RedissonClient) client!: RedissonClient;

  async canActivate() {
    await limiterOf(this.client).acquire({ waitTime: 0 });
    return true;
  }
}

@Catch(RedissonError)
class OwnFilter {
  catch(error: RedissonError, host: ArgumentsHost) {
    const own = `own filter got ${error.name}`;
    if (host.getType() === 'rpc') return throwError(() => own);
    if (host.getType() === 'ws') return host.switchToWs().getClient().emit('exception', own);
    return new Error(own);
  }
}

@Resolver('Order')
class OrderResolver {
  @Query()
  @Busy()
  async busy() {}

  @Query()
  @UseGuards(Limit)
  limited() {}

  @Query()
  order() {
    // GraphQL's default resolver calls this.
    return { tax: () => this.total() };
  }

  // Nest gives this parameter the number that @Res() has in a controller.
  @Query()
  @Cached('answer', { cache: 'answers', ttl: '1m' })
  async cached(@Context() _context: object) {}

  @Subscription()
  changes() {
    const next = () => this.total();
    return {
      next,
      return: async () => ({ done: true }),
      [Symbol.asyncIterator]() {
        return this;
      },
    };
  }

  @Subscription()
  @Busy()
  async refused() {}

  // Nest applies no filter to a field resolver.
  @ResolveField()
  @Busy()
  async total() {}

  @ResolveField()
  lines() {
    return [this.total()];
  }
}

@Controller()
class OrderMessages {
  @MessagePattern('busy')
  @Busy()
  async busy() {}

  @MessagePattern('limited')
  @UseGuards(Limit)
  limited() {}
}

@Controller()
class OrderCalls {
  @GrpcMethod('Shop')
  @Busy()
  async busy() {}

  @GrpcMethod('Shop')
  @UseGuards(Limit)
  limited() {}

  @GrpcMethod('Shop')
  @Busy()
  async watch() {}

  @GrpcStreamCall('Shop')
  @Busy()
  async upload() {}
}

@WebSocketGateway()
@UseFilters(...(filtered ? [OwnFilter] : []))
class OrderGateway {
  @SubscribeMessage('busy')
  @Busy()
  async busy() {}

  @SubscribeMessage('limited')
  @UseGuards(Limit)
  limited() {}
}

const filters = filtered ? [{ provide: APP_FILTER, useClass: OwnFilter }] : [];
const typeDefs = `
  type Order { total: Int, lines: [Int], tax: Int }
  type Query { busy: Int, limited: Int, order: Order, cached: Int }
  type Subscription { changes: Int, refused: Int }`;
const graphQL = GraphQLModule.forRootAsync({
  driver: ApolloDriver,
  inject: [RedissonClient],
  useFactory: (client: RedissonClient) => ({
    typeDefs,
    subscriptions: { 'graphql-ws': true },
    context: async ({ req }) => {
      if (req?.body?.query === '{ cached }') await client.getLock('secret-order').lock({ waitTime: 0 });
      return {};
    },
  }),
});

@Module({
  imports: [RedissonModule.forRoot({ url }), graphQL],
  controllers: [OrderMessages, OrderCalls],
  providers: [OrderResolver, OrderGateway, ...filters],
})
class WebModule {}

@Module({ imports: [RedissonModule.forRoot({ url })], controllers: [OrderMessages], providers: filters })
class ServiceModule {}

async function askService(service) {
  const { port } = service.unwrap().address();
  const proxy = ClientProxyFactory.create({ transport: Transport.TCP, options: { host: HOST, port } });
  const ask = (pattern: string) => firstValueFrom(proxy.send(pattern, {})).catch((error) => error);
  const answers = [await ask('busy'), await ask('limited')];
  await proxy.close();
  return answers;
}

async function askGrpc(options) {
  const proxy = ClientProxyFactory.create(options);
  const shop = proxy.getService('Shop');
  const answers = [];
  for (const call of [shop.busy({}), shop.limited({}), shop.watch({}), shop.upload(of({}))]) {
    const { code, details, metadata } = await firstValueFrom(call).catch((error) => error);
    answers.push({ code, details, trailers: metadata.getMap() });
  }
  proxy.close();
  return answers;
}

async function askSubscription(address: string, field: string) {
  const client = createClient({
    url: `${address.replace('http', 'ws')}/graphql`,
    webSocketImpl: WebSocket,
    retryAttempts: 0,
  });
  const answer = await client
    .iterate({ query: `subscription { ${field} }` })
    .next()
    .then(
      ({ value }) => value.errors[0],
      (failure) => failure[0] ?? { message: failure.reason },
    );
  await client.dispose();
  return answer;
}

async function askGateway(address: string) {
  const socket = io(address, { transports: ['websocket'] });
  const ask = async (event: string) => (await once(socket.emit(event), 'exception'))[0];
  const answers = [await ask('busy'), await ask('limited')];
  socket.close();
  return answers;
}

async function askGraphQL(address: string, query: string) {
  const request = {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ query }),
  };
  return (await (await fetch(`${address}/graphql`, request)).json()).errors;
}

async function main() {
  const tcp = () => ({ transport: Transport.TCP, options: { host: HOST, port: 0 } });
  const app = await NestFactory.create(WebModule, { logger: false, abortOnError: false });
  const hybrid = app.connectMicroservice(tcp());
  const inheriting = app.connectMicroservice(tcp(), { inheritAppConfig: true });
  const grpc = await grpcOptions();
  app.connectMicroservice(grpc);
  await app.startAllMicroservices();
  await app.listen(0, HOST);
  const alone = await NestFactory.createMicroservice(ServiceModule, { ...tcp(), logger: false });
  await alone.listen();

  const client = app.get(RedissonClient);
  const hold = await client.getLock('secret-order').lock();
  await limiterOf(client).acquire();
  const address = await app.getUrl();
  const answers = {
    graphql: [...(await askGraphQL(address, '{ busy }')), ...(await askGraphQL(address, '{ limited }'))],
    fields: await askGraphQL(address, '{ order { total lines tax } }'),
    context: await askGraphQL(address, '{ cached }'),
    subscriptions: [await askSubscription(address, 'refused'), await askSubscription(address, 'changes')],
    grpc: await askGrpc(grpc),
    gateway: await askGateway(address),
    hybrid: await askService(hybrid),
    inheriting: await askService(inheriting),
    alone: await askService(alone),
  };
  await hold.release();
  await Promise.all([app.close(), alone.close()]);
  console.log(JSON.stringify(answers));
}

void main();

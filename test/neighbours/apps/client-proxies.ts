// One request opens a client's connection, and others then use it. Prints what their replies could do.
import { once } from 'node:events';
import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientProxyFactory, GrpcMethod, MessagePattern, Transport } from '@nestjs/microservices';
import { RedissonClient, RedissonModule } from 'nestjs-redisson';
import { firstValueFrom, mergeMap } from 'rxjs';
import { grpcOptions } from './grpc.js';

const { port } = JSON.parse(process.argv[2]!);
const host = '127.0.0.1';
let handle: () => Promise<unknown>;

@Controller()
class Shop {
  @MessagePattern('echo')
  message() {
    return {};
  }

  @GrpcMethod('Shop')
  echo() {
    return {};
  }

  @Get()
  get() {
    return handle();
  }
}

@Module({
  imports: [RedissonModule.forRoot({ redis: { host, port }, abortOnDisconnect: true })],
  controllers: [Shop],
})
class AppModule {}

async function main() {
  const app = await NestFactory.create(AppModule, { logger: ['error'], forceCloseConnections: true });
  const redis = { transport: Transport.REDIS, options: { host, port } };
  const grpc = await grpcOptions();
  const tcp = app.connectMicroservice({ transport: Transport.TCP, options: { host, port: 0 } });
  app.connectMicroservice(redis);
  app.connectMicroservice(grpc);
  await app.startAllMicroservices();
  const server = await app.listen(0, host);
  const url = await app.getUrl();
  const lock = app.get(RedissonClient).getLock('stock');
  const transports = {
    tcp: { transport: Transport.TCP, options: { host, port: tcp.unwrap().address().port } },
    redis,
    grpc,
  };

  function newClient(options) {
    const proxy = ClientProxyFactory.create(options);
    const echo = () => (options === grpc ? proxy.getService('Shop').echo({}) : proxy.send('echo', {}));
    const enter = () =>
      lock.withLock(() => 'entered', { waitTime: 50 }).catch((error) => error.code ?? error.status);
    return { proxy, lockOnReply: () => firstValueFrom(echo().pipe(mergeMap(enter))) };
  }

  async function openedInLock(options) {
    const { proxy, lockOnReply } = newClient(options);
    const hold = await lock.lock();
    let opened, finish;
    const own = new Promise((resolve) => (opened = resolve));
    const holding = hold.run(() => (opened(lockOnReply()), new Promise((resolve) => (finish = resolve))));
    const outcomes = { opener: await own, other: await lockOnReply() };
    finish();
    await Promise.all([holding, hold.release(), proxy.close()]);
    return outcomes;
  }

  async function openedByLeaver(options) {
    const { proxy, lockOnReply } = newClient(options);
    const hold = await lock.lock();
    const patience = new AbortController();
    const closed = once(server, 'request').then(([, response]) => once(response, 'close'));
    const leaver = new Promise((resolve) => {
      handle = async () => {
        await lockOnReply();
        patience.abort();
        await closed;
        resolve(await lockOnReply());
      };
    });
    await fetch(url, { signal: patience.signal }).catch(() => {});
    const outcomes = { leaver: await leaver };
    handle = lockOnReply;
    outcomes.later = await (await fetch(url)).text();
    await Promise.all([hold.release(), proxy.close()]);
    return outcomes;
  }

  const results = {};
  for (const [name, options] of Object.entries(transports))
    results[name] = { ...(await openedInLock(options)), ...(await openedByLeaver(options)) };
  await app.close();
  console.log(JSON.stringify(results));
}

void main();

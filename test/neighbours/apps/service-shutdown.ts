// A standalone microservice stops during a locked message. Prints what was true when its hooks began and ended.
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientProxyFactory, MessagePattern, Transport } from '@nestjs/microservices';
import { currentHold, Locked, RedissonModule } from 'nestjs-redisson';

const { url, bySignal } = JSON.parse(process.argv[2]!);
const host = '127.0.0.1';
let server, stop, beginHooks;
const hooksBegan = new Promise((resolve) => (beginHooks = resolve));
const seen = {};

@Controller()
class Orders {
  @MessagePattern('place')
  @Locked('order')
  async place() {
    void stop();
    await hooksBegan;
    await sleep(100);
    Object.assign(seen, { held: currentHold()!.held, listening: server.listening });
  }

  onModuleDestroy() {
    beginHooks();
  }

  onApplicationShutdown() {
    console.log(JSON.stringify(seen));
  }
}

@Module({ imports: [RedissonModule.forRoot({ url })], controllers: [Orders] })
class AppModule {}

async function main() {
  const options = { transport: Transport.TCP, options: { host, port: 0 }, logger: false };
  const app = await NestFactory.createMicroservice(AppModule, options);
  await app.enableShutdownHooks().listen();
  server = app.unwrap();
  stop = () => (bySignal ? process.kill(process.pid, 'SIGTERM') : app.close());
  const proxy = ClientProxyFactory.create({
    transport: Transport.TCP,
    options: { host, port: server.address().port },
  });
  proxy.send('place', {}).subscribe({ error: () => {} });
}

void main();

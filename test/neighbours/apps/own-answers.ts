// Starts apps whose handlers answer their callers themselves, and prints why each was refused.
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { GrpcStreamCall } from '@nestjs/microservices';
import { Ack, SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { Once } from 'nestjs-redisson';
import { RedissonTestingModule } from 'nestjs-redisson/testing';

@WebSocketGateway()
class Chat {
  @SubscribeMessage('say')
  @Once('say', { ttl: '1m' })
  async say(@Ack() _ack: () => void) {}
}

@Controller()
class Files {
  @GrpcStreamCall('Shop')
  @Once('upload', { ttl: '1m' })
  async upload() {}
}

async function refusalOf(contents: object) {
  @Module({ imports: [RedissonTestingModule], ...contents })
  class AppModule {}
  const options = { logger: false, abortOnError: false };
  return NestFactory.createApplicationContext(AppModule, options).catch((error) => error.message);
}

async function main() {
  console.log(
    JSON.stringify([await refusalOf({ providers: [Chat] }), await refusalOf({ controllers: [Files] })]),
  );
}

void main();

// A replica whose idempotent routes write inside a TypeORM transaction, which the module follows by itself.
import {
  Body,
  ConflictException,
  Controller,
  Inject,
  Module,
  Post,
  Req,
  UseInterceptors,
} from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Idempotent, Locked, RedissonModule, type RedissonOptions } from 'nestjs-redisson';
import { lastValueFrom } from 'rxjs';
import { DataSource, type EntityManager } from 'typeorm';
import type { JobContext } from '../../support/spawn.js';
import { optionsFor } from './libraries/library.js';

interface Order {
  failsAtCommit?: boolean;
  isRefused?: boolean;
}

export async function serve(_: JobContext, url: string, options: RedissonOptions): Promise<string> {
  const source = await new DataSource(optionsFor(url)).initialize();
  const transactional = {
    intercept: async (context, next) => [
      await source.transaction((manager) => {
        context.switchToHttp().getRequest().manager = manager;
        return lastValueFrom(next.handle());
      }),
    ],
  };

  @Controller()
  class Orders {
    constructor(@Inject(DataSource) private readonly database: DataSource) {}

    @Post('inside')
    @Idempotent()
    inside(@Body() order: Order) {
      return this.database.transaction((manager) => this.count(manager, order));
    }

    @Post('around')
    @Idempotent()
    @UseInterceptors(transactional as never)
    around(@Body() order: Order, @Req() request: { manager: EntityManager }) {
      return this.count(request.manager, order);
    }

    @Locked('counter:0')
    async count(manager: EntityManager, { failsAtCommit, isRefused }: Order) {
      const [[row]] = await manager.query(
        'UPDATE counters SET value = value + 1 WHERE id = 0 RETURNING value',
      );
      if (failsAtCommit) await manager.query('INSERT INTO at_commit VALUES (true)');
      if (isRefused) throw new ConflictException();
      return row;
    }
  }

  @Module({
    imports: [RedissonModule.forRoot(options)],
    providers: [{ provide: DataSource, useValue: source }],
    controllers: [Orders],
  })
  class AppModule {}

  const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
  await app.listen(0, '127.0.0.1');
  return app.getUrl();
}

// Replica C, which a scenario starts in order to kill it. It runs the patterns, and not the shop.
import { Module, StandardSchemaValidationPipe } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RedissonModule } from 'nestjs-redisson';
import { clientOptions } from '../../settings.js';
import { Database } from '../../shop/database.js';
import { ActorsModule } from '../actors/actors.module.js';
import { Replicas } from '../replicas.service.js';

@Module({ imports: [RedissonModule.forRoot(clientOptions()), ActorsModule], providers: [Database, Replicas] })
class SpareModule {}

process.once('disconnect', () => process.exit());

const app = await NestFactory.create(SpareModule, { logger: ['fatal', 'error', 'warn'] });
app.useGlobalPipes(new StandardSchemaValidationPipe());
await app.listen(0, '127.0.0.1');
process.send?.(await app.get(Replicas).register(await app.getUrl()));

// One replica of the shop. start.ts runs two of these.
import { StandardSchemaValidationPipe } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import { AppModule } from './app.module.js';
import { Replicas } from './demo/replicas.service.js';
import { sourcePath } from './settings.js';

const app = await NestFactory.create<NestExpressApplication>(AppModule, {
  logger: ['fatal', 'error', 'warn'],
  forceCloseConnections: true,
});
app.useGlobalPipes(new StandardSchemaValidationPipe());
app.useStaticAssets(sourcePath('public'));
// Lets holders finish, then releases their locks.
app.enableShutdownHooks();
await app.listen(0, '127.0.0.1');

process.send?.(await app.get(Replicas).register(await app.getUrl()));
// A replica does not outlive its launcher, even one that was killed.
process.once('disconnect', () => void app.close());

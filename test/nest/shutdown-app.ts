// An app that gets SIGTERM while it holds a lock and waits for another.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Locked, type RedissonError, RedissonModule } from 'nestjs-redisson';

const [url, ending] = process.argv.slice(2);

@Injectable()
class Jobs {
  @Locked('#{0}')
  async run(_name: string, job: () => Promise<unknown>): Promise<void> {
    await job();
  }
}

@Module({ imports: [RedissonModule.forRoot({ url, shutdownTimeout: '6s' })], providers: [Jobs] })
class AppModule {}

const app = await NestFactory.create(AppModule, { logger: false });
await app.listen(0, '127.0.0.1');
if (ending === 'enableShutdownHooks') app.enableShutdownHooks();
else process.once('SIGTERM', () => void app.close());

const jobs = app.get(Jobs);
const refused = jobs.run('busy', async () => {}).catch((error: RedissonError) => console.log(error.code));
await jobs.run('work', async () => {
  const terminated = once(process, 'SIGTERM');
  console.log('working');
  await Promise.all([terminated, refused]);
  await sleep(100);
  console.log('finished');
});

// Serves an entity with an excluded field under @Cached and @Once, and prints the answers.
import { ClassSerializerInterceptor, Controller, Get, Module, UseInterceptors } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Exclude } from 'class-transformer';
import { Cached, Once, RedissonModule } from 'nestjs-redisson';

const { url } = JSON.parse(process.argv[2]!);
let loads = 0;

class User {
  id = ++loads;
  @Exclude() passwordHash = 'secret';
}

@Controller()
@UseInterceptors(ClassSerializerInterceptor)
class Users {
  @Get('cached')
  @Cached('user', { ttl: '1m' })
  async cached() {
    return new User();
  }

  @Get('once')
  @Once('user', { ttl: '1m' })
  async once() {
    return new User();
  }
}

@Module({ imports: [RedissonModule.forRoot({ url })], controllers: [Users] })
class AppModule {}

async function main() {
  const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
  await app.listen(0, '127.0.0.1');
  const answers: unknown[] = [];
  for (const path of ['cached', 'cached', 'once', 'once'])
    answers.push(await (await fetch(`${await app.getUrl()}/${path}`)).json());
  await app.close();
  console.log(JSON.stringify(answers));
}

void main();

// One replica of a shop whose routes are idempotent. Each run of a handler takes the next number from Redis.
import { Readable } from 'node:stream';
import {
  Body,
  Catch,
  ClassSerializerInterceptor,
  Controller,
  Header,
  HttpCode,
  HttpException,
  Module,
  Param,
  Post,
  Put,
  Redirect,
  RequestTimeoutException,
  Res,
  StreamableFile,
  UseFilters,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { NestFactory, Reflector } from '@nestjs/core';
import { ExpressAdapter, FileInterceptor } from '@nestjs/platform-express';
import * as fastify from '@nestjs/platform-fastify';
import { Exclude } from 'class-transformer';
import { Redis } from 'ioredis';
import { Idempotent, RedissonClient, RedissonModule } from 'nestjs-redisson';
import { finalize, from, map, retry, throwError, timeout } from 'rxjs';

const { url, witnessUrl, platform, uploads } = JSON.parse(process.argv[2]!);
const witness = new Redis(witnessUrl);
const isExpress = platform === 'express';

/** A request with a `gate` stops there until the test opens it. */
async function work({ gate }: { gate?: string } = {}): Promise<number> {
  const id = await witness.incr('runs');
  if (gate) while (!(await witness.exists(gate))) await new Promise((resolve) => setTimeout(resolve, 10));
  return id;
}

class Order {
  @Exclude() margin = 'secret';
  constructor(readonly id: number) {}
}

class OutOfStock extends Error {}

@Catch(OutOfStock)
class OutOfStockFilter {
  catch(error: OutOfStock, host) {
    host.switchToHttp().getResponse().status(402).header('X-Stock', '0').send({ run: error.message });
  }
}

const authenticate = {
  canActivate(context) {
    const request = context.switchToHttp().getRequest();
    if (request.headers['x-user']) request.user = JSON.parse(request.headers['x-user']);
    context.switchToHttp().getResponse().header('X-Request-Id', `${process.pid} ${process.hrtime.bigint()}`);
    return !request.headers['x-banned'];
  },
};

const around = (...operators) => ({ intercept: (_, next) => next.handle().pipe(...operators) });
const envelope = around(
  map((data) => ({ data })),
  finalize(() => void witness.incr('finalized')),
);
const impatient = around(
  timeout({ first: 500, with: () => throwError(() => new RequestTimeoutException()) }),
);
// Nest 11 has no file interceptor for Fastify.
const upload = (options = {}) => {
  const make = isExpress ? FileInterceptor : Reflect.get(fastify, 'FileInterceptor');
  return make?.('scan', options) ?? around();
};

@Controller()
@UseGuards(authenticate)
class Shop {
  constructor(private readonly redisson: RedissonClient) {}

  @Post(['orders', 'carts/:cart'])
  @Idempotent()
  @Header('X-Static', 'yes')
  async create(@Body() body, @Res({ passthrough: true }) response) {
    const id = await work(body);
    response.header('Location', `/orders/${id}`).header('Set-Cookie', 'session=secret');
    if (body?.lock) await this.redisson.getLock(body.lock).withLock(() => {});
    return new Order(id);
  }

  @Put('orders')
  @Idempotent()
  @HttpCode(204)
  async replace() {
    await work();
  }

  @Post('optional')
  @Idempotent({ required: false, ttl: '1m', caller: (request) => request.headers['x-tenant'] })
  async optional() {
    return { id: await work() };
  }

  @Post('own-response')
  @Idempotent()
  async own(@Body() body, @Res() response) {
    const id = await work(body);
    return response
      .status(body.status ?? 202)
      .header('X-Run', id)
      .send(Buffer.of(0, 255, id));
  }

  @Post('node-response')
  @Idempotent()
  async node(@Res() response) {
    const id = await work();
    (response.raw ?? response).writeHead(201, { 'X-Run': id }).end(`é${id}`);
  }

  @Post('redirect')
  @Idempotent()
  @Redirect('/', 303)
  async redirect() {
    return { url: `/orders/${await work()}` };
  }

  @Post('wrapped')
  @Idempotent()
  @UseInterceptors(envelope)
  wrapped(@Body() body) {
    return from(work(body));
  }

  @Post('fails/:status')
  @Idempotent()
  @UseFilters(OutOfStockFilter)
  async fails(@Param('status') status: string) {
    const id = await work();
    throw status === '402' ? new OutOfStock(String(id)) : new HttpException(`run ${id}`, Number(status));
  }

  @Post('retried')
  @Idempotent()
  @UseInterceptors(around(retry(1)))
  async retried() {
    const id = await work();
    if (id === 1) throw new Error('once more');
    return { id };
  }

  @Post('impatient')
  @Idempotent()
  @UseInterceptors(impatient)
  async impatient(@Body() body) {
    return { id: await work(body) };
  }

  @Post('stream')
  @Idempotent()
  async stream(@Body() body) {
    return new StreamableFile(Readable.from([Buffer.from(`run ${await work(body)}`)]));
  }

  @Post('text/:length')
  @Idempotent({ maxValueBytes: 10_000 })
  async text(@Param('length') length: string) {
    return String(await work()).padEnd(Number(length));
  }

  @Post('upload')
  @UseInterceptors(upload())
  @Idempotent()
  async upload() {
    return { id: await work() };
  }

  @Post('upload-to-disk')
  @Idempotent()
  @UseInterceptors(upload({ dest: uploads }))
  async uploadToDisk() {
    return { id: await work() };
  }
}

@Module({
  imports: [RedissonModule.forRoot({ url, lockWatchdogTimeout: '3s', commandTimeout: '2s' })],
  controllers: [Shop],
})
class AppModule {}

async function main() {
  const adapter = isExpress ? new ExpressAdapter() : new fastify.FastifyAdapter();
  const logger = {
    log() {},
    warn() {},
    error: (message: unknown) => console.log(`error ${String(message)}`),
  };
  const app = await NestFactory.create(AppModule, adapter, { logger, abortOnError: false });
  const compress = await import(isExpress ? 'compression' : '@fastify/compress');
  if (adapter instanceof fastify.FastifyAdapter) await adapter.register(compress.default);
  else app.use(compress.default());
  app.useGlobalInterceptors(new ClassSerializerInterceptor(app.get(Reflector)));
  await app.listen(0, '127.0.0.1');
  console.log(await app.getUrl());
}

void main();

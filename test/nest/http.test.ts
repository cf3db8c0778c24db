import { describe, expect, it } from '@jest/globals';
import {
  type ArgumentsHost,
  Catch,
  Controller,
  type ExecutionContext,
  Get,
  HttpException,
  type MiddlewareConsumer,
  Module,
  NotFoundException,
  Param,
  ParseIntPipe,
  Scope,
  UseGuards,
} from '@nestjs/common';
import { APP_FILTER, BaseExceptionFilter, ExternalContextCreator, HttpAdapterHost } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import * as redisson from 'nestjs-redisson';
import { Locked, LockNotAcquiredError, RateLimited, RedissonError } from 'nestjs-redisson';
import { Observable, of } from 'rxjs';
import { heldName, useApps } from './apps.js';
import { FastifyAdapter } from './fastify.js';

const { redis, serve } = useApps();
const NOW = { waitTime: 0 };

const ERRORS = [
  [new redisson.LockNotAcquiredError('secret'), 409],
  [new redisson.LimitExceededError('secret'), 429],
  [new redisson.LockLostError('secret'), 503],
  [new redisson.RedisUnavailableError('secret'), 503],
  [new redisson.ClientClosedError('secret'), 503],
  [new redisson.LockUpgradeError('secret'), 500],
  [new redisson.DeadlockError('secret'), 409],
  [new redisson.InvalidArgumentError('secret'), 500],
] as const;

class Members {
  canActivate(context: ExecutionContext) {
    return context.switchToHttp().getRequest().headers.member !== 'no';
  }
}

@Controller()
class Orders {
  @Locked('order:#{0}', NOW)
  @Get('above/:id')
  @UseGuards(Members)
  async above(@Param('id', ParseIntPipe) _id: number) {
    return heldName();
  }

  @UseGuards(Members)
  @Get('below/:id')
  @Locked('order:#{0}', NOW)
  async below(@Param('id', ParseIntPipe) _id: number) {
    return heldName();
  }

  @Get('stream/:id')
  @Locked('order:#{0}', NOW)
  @UseGuards(Members)
  stream(@Param('id', ParseIntPipe) _id: number): Observable<unknown> {
    return of(heldName());
  }

  @Get('limited')
  @RateLimited(1, { per: '1h', ...NOW })
  async limited() {}

  @Get('own')
  @Locked()
  async own() {
    throw new NotFoundException('No such order');
  }

  @Get('error/:index')
  async fail(@Param('index') index: string) {
    throw ERRORS[Number(index)]![0];
  }
}

@Controller({ path: 'scoped', scope: Scope.REQUEST })
class ScopedOrders extends Orders {}

const failAsAsked = async (request: { headers: { error: string } }) => {
  throw ERRORS[Number(request.headers.error)]![0];
};

@Controller()
class Early {
  @Get('guard')
  @UseGuards({ canActivate: (context) => failAsAsked(context.switchToHttp().getRequest()) })
  guard() {}

  @Get('middleware')
  middleware() {}
}

@Module({ controllers: [Early] })
class EarlyModule {
  configure(consumer: MiddlewareConsumer) {
    consumer.apply(failAsAsked).forRoutes('middleware');
  }
}

/** Answers 418 to errors of that class, and keeps them. */
function catching(type: abstract new (...args: never[]) => Error, caught: Error[]) {
  @Catch(type)
  class Filter {
    constructor(private readonly host: HttpAdapterHost) {}
    catch(error: Error, context: ArgumentsHost) {
      caught.push(error);
      this.host.httpAdapter.reply(context.switchToHttp().getResponse(), {}, 418);
    }
  }
  return { provide: APP_FILTER, useClass: Filter };
}

describe.each([
  ['Express', ExpressAdapter],
  ['Fastify', FastifyAdapter],
])('on %s', (_, Adapter) => {
  const serveOrders = (options = {}, providers: ReturnType<typeof catching>[] = []) =>
    serve({ controllers: [Orders, ScopedOrders], providers }, options, new Adapter());

  it('guards handlers in any order with @Get and @UseGuards', async () => {
    const { get } = await serveOrders();
    await redis.client().getLock('order:2').lock();
    for (const route of ['/above', '/below', '/stream', '/scoped/above', '/scoped/stream']) {
      expect(await (await get(`${route}/1`)).text()).toBe('order:1');
      expect((await get(`${route}/2`)).status).toBe(409);
      expect((await get(`${route}/2`, { headers: { member: 'no' } })).status).toBe(403);
      expect((await get(`${route}/two`)).status).toBe(400);
    }
  });

  it('answers each error with its status and code, and none of its message', async () => {
    const { get } = await serveOrders();
    for (const [index, [{ code }, statusCode]] of ERRORS.entries()) {
      const response = await get(`/error/${index}`);
      const body = await response.text();
      expect([response.status, JSON.parse(body)]).toMatchObject([statusCode, { statusCode, code }]);
      expect(body).not.toContain('secret');
      expect(response.headers.get('retry-after')).toBe(statusCode === 429 ? '1' : null);
    }
    // Both 500s, and the outage.
    expect(redis.logs).toEqual(Array(3).fill(expect.stringContaining('secret')));
  });

  it('gives Retry-After in seconds', async () => {
    const { get } = await serveOrders();
    expect((await get('/limited')).status).toBe(200);
    const refused = await get('/limited');
    expect(refused.status).toBe(429);
    expect(refused.headers.get('retry-after')).toMatch(/^(35\d\d|360[01])$/);
  });

  describe.each(['guard', 'middleware'])('an error from a %s', (place) => {
    const serveEarly = (options = {}, providers: ReturnType<typeof catching>[] = []) =>
      serve({ imports: [EarlyModule], providers }, options, new Adapter());

    it('gets the same answer as from a handler', async () => {
      const { get } = await serveEarly();
      for (const [index, [{ code }, statusCode]] of ERRORS.entries()) {
        const response = await get(`/${place}`, { headers: { error: String(index) } });
        const body = await response.text();
        expect([response.status, JSON.parse(body)]).toMatchObject([statusCode, { statusCode, code }]);
        expect(body).not.toContain('secret');
        expect(response.headers.get('retry-after')).toBe(statusCode === 429 ? '1' : null);
      }
      expect(redis.logs).toHaveLength(3);
    });

    it.each([RedissonError, Error])("reaches the app's own filter as it is: %p", async (type) => {
      const caught: Error[] = [];
      const { get } = await serveEarly({}, [catching(type, caught)]);
      expect((await get(`/${place}`, { headers: { error: '1' } })).status).toBe(418);
      expect(caught[0]).toBe(ERRORS[1][0]);
    });

    it('gets that answer from a filter that calls toHttpException', async () => {
      @Catch()
      class Everything extends BaseExceptionFilter {
        override catch(error: unknown, host: ArgumentsHost) {
          super.catch(redisson.toHttpException(error, host), host);
        }
      }
      const { get } = await serveEarly({}, [{ provide: APP_FILTER, useClass: Everything as never }]);
      const response = await get(`/${place}`, { headers: { error: '1' } });
      expect([response.status, response.headers.get('retry-after')]).toEqual([429, '1']);
      expect((await get('/missing')).status).toBe(404);
    });

    it('is left alone when mapHttpErrors is off', async () => {
      const { get } = await serveEarly({ mapHttpErrors: ' FALSE\r' });
      expect((await get(`/${place}`, { headers: { error: '1' } })).status).toBe(500);
    });
  });

  it("leaves the method's own errors alone", async () => {
    const response = await (await serveOrders()).get('/own');
    expect(await response.json()).toMatchObject({ statusCode: 404, message: 'No such order' });
  });

  it('keeps our error as the cause', async () => {
    const caught: Error[] = [];
    const { get } = await serveOrders({}, [catching(HttpException, caught)]);
    expect((await get('/error/0')).status).toBe(418);
    expect(caught[0]!.cause).toBe(ERRORS[0][0]);
  });

  it("leaves our errors to the app's filters when mapHttpErrors is off", async () => {
    const caught: Error[] = [];
    const { get } = await serveOrders({ mapHttpErrors: false }, [catching(RedissonError, caught)]);
    expect((await get('/error/0')).status).toBe(418);
    expect(caught[0]).toBe(ERRORS[0][0]);
  });
});

it('makes no HttpException outside HTTP', async () => {
  class Resolver {
    @Locked('order:2', NOW)
    async order() {}
  }
  const { app } = await serve({ providers: [Resolver] });
  const resolver = app.get(Resolver);
  await redis.client().getLock('order:2').lock();
  // This is how GraphQL puts the global interceptors around a method.
  const callAs = (contextType: string) =>
    app
      .get(ExternalContextCreator)
      .create(
        resolver as never,
        Reflect.get(resolver, 'order'),
        'order',
        undefined,
        undefined,
        undefined,
        undefined,
        undefined,
        contextType,
      )();
  await expect(callAs('http')).rejects.toBeInstanceOf(HttpException);
  await expect(callAs('graphql')).rejects.toBeInstanceOf(LockNotAcquiredError);
  await expect(callAs('rpc')).rejects.toBeInstanceOf(LockNotAcquiredError);
});

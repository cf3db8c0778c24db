import { describe, expect, it } from '@jest/globals';
import { applyDecorators, Controller, Get, Injectable, Next, Res, Scope } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { Cached, Locked, Once, OncePerTick, OnOneInstance } from 'nestjs-redisson';
import { useApps } from './apps.js';
import { FastifyAdapter } from './fastify.js';

const { redis, serve, start } = useApps();
const once = () => Once('event', { ttl: '1m' });

function hooksUnder(decorator: MethodDecorator, Parameter: ParameterDecorator, scope?: Scope) {
  @Controller({ scope })
  class Hooks {
    @applyDecorators(decorator)
    @Get()
    async receive(@Parameter _response: unknown) {
      return 'received';
    }
  }
  return Hooks;
}

it.each([
  ['Once', once()],
  ['Cached', Cached('page', { cache: 'pages', ttl: '1m' })],
  ['OnOneInstance', OnOneInstance()],
  ['OncePerTick', OncePerTick()],
])('@%s on a handler that answers through @Res() stops the start', async (name, decorator) => {
  await expect(start({ controllers: [hooksUnder(decorator, Res())] })).rejects.toThrow(
    `@${name} on Hooks.receive: the method answers through @Res()`,
  );
});

it('so does an inherited, request-scoped handler with @Next(), unless it is overridden', async () => {
  const Hooks = hooksUnder(once(), Next(), Scope.REQUEST);
  class Heir extends Hooks {}
  class Rewritten extends Hooks {
    @Get()
    override async receive() {
      return 'rewritten';
    }
  }
  await expect(start({ controllers: [Heir] })).rejects.toThrow(
    'Heir.receive: the method answers through @Next()',
  );
  await start({ controllers: [Rewritten] });
});

describe.each([ExpressAdapter, FastifyAdapter])('with %p', (Adapter) => {
  it('a duplicate is answered under passthrough', async () => {
    const { get } = await serve(
      { controllers: [hooksUnder(once(), Res({ passthrough: true }))] },
      {},
      new Adapter(),
    );
    expect([await (await get('/')).text(), await (await get('/')).text()]).toEqual(['received', 'received']);
  });

  it('a service that is handed the response is refused before it runs, and a lock is not', async () => {
    @Injectable()
    class Mailer {
      @once()
      async send(response) {
        response.send('sent');
      }
    }
    @Controller()
    class Hooks {
      constructor(readonly mailer: Mailer) {}

      @Get('once')
      once(@Res() response) {
        return this.mailer.send(response);
      }

      @Get('locked')
      @Locked()
      async locked(@Res() response) {
        response.send('sent');
      }
    }
    const { get } = await serve({ controllers: [Hooks], providers: [Mailer] }, {}, new Adapter());
    expect((await get('/once')).status).toBe(500);
    expect(redis.logs).toEqual([
      expect.stringContaining('Mailer.send: the method is given the HTTP response'),
    ]);
    expect(await (await get('/locked')).text()).toBe('sent');
  });
});

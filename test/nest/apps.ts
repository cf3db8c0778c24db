import { afterEach } from '@jest/globals';
import { applyDecorators, type INestApplication, type ModuleMetadata } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { Test, type TestingModule } from '@nestjs/testing';
import { currentHold, RedissonModule, type RedissonOptions } from 'nestjs-redisson';
import { useRedis } from '../support/use-redis.js';

/** Like `useRedis`, with Nest apps that are closed after each test. */
export function useApps() {
  const apps: { close(): Promise<void> }[] = [];
  // Registered first, so that the apps close before the data is flushed.
  afterEach(async () => {
    await Promise.all(apps.splice(0).map((app) => app.close()));
  });
  const redis = useRedis('standalone');
  const log = (line: string) => void redis.logs.push(line);

  function build(metadata: ModuleMetadata, options: RedissonOptions): Promise<TestingModule> {
    const defaults = { ...redis.options, shutdownTimeout: 200, logger: { warn: log, error: log } };
    const imports = [RedissonModule.forRoot({ ...defaults, ...options }), ...(metadata.imports ?? [])];
    return Test.createTestingModule({ ...metadata, imports }).compile();
  }

  function track<App extends (typeof apps)[number]>(app: App): App {
    // Nest runs the shutdown hooks again at each close().
    const close = app.close.bind(app);
    let closing: Promise<void> | undefined;
    app.close = () => (closing ??= close());
    apps.push(app);
    return app;
  }

  const compile = async (metadata: ModuleMetadata, options: RedissonOptions = {}) =>
    track(await build(metadata, options));
  const start = async (metadata: ModuleMetadata, options: RedissonOptions = {}) =>
    (await compile(metadata, options)).init();
  /** The service in an app of its own, which stands for one replica. */
  const service = async <T>(type: new (...args: never[]) => T, options: RedissonOptions = {}): Promise<T> =>
    (await start({ providers: [type] }, options)).get(type);

  return {
    redis,
    track,
    compile,
    start,
    service,

    /** A method under the decorators, in an app of its own. It runs its last argument. */
    async decorated(this: void, ...decorators: MethodDecorator[]) {
      class Service {
        @applyDecorators(...decorators.toReversed())
        async run(...args: unknown[]) {
          return (args.at(-1) as () => unknown)();
        }
      }
      const instance = await service(Service);
      return (...args: [...unknown[], () => unknown]) => instance.run(...args);
    },

    async serve(
      this: void,
      metadata: ModuleMetadata,
      options: RedissonOptions = {},
      adapter: AbstractHttpAdapter = new ExpressAdapter(),
    ) {
      const module = await build(metadata, options);
      const app: INestApplication = track(module.createNestApplication(adapter, { logger: false }));
      await app.listen(0, '127.0.0.1');
      const url = await app.getUrl();
      return { app, get: (path: string, init?: RequestInit) => fetch(url + path, init) };
    },
  };
}

export const heldName = () => currentHold()?.name;

export const failureOf = (promise: Promise<unknown>) =>
  promise.then(
    () => Promise.reject(new Error('It did not fail')),
    (error: Error) => error,
  );

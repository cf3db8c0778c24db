import type { INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { JobContext } from '../support/spawn.js';

let app: INestApplicationContext;
let service: object;

/** Starts an app whose decorators derive their own names, which must be the same in every version. */
export async function startApp({ library, emit, signalled }: JobContext, options: object) {
  const { Cached, CacheEvict, Locked, Once, OnOneInstance, RateLimited, ReadLocked, WriteLocked } = library;
  const stayUntil = async (gate?: string) => {
    if (gate) {
      emit(gate);
      await signalled(gate);
    }
    return 'ran';
  };

  class Shop {
    @Locked({ waitTime: 0 })
    locked(gate?: string) {
      return stayUntil(gate);
    }

    @Locked('order:#{1.id}', { waitTime: 0 })
    keyed(gate: string | undefined, _order: { id: number }) {
      return stayUntil(gate);
    }

    @WriteLocked({ waitTime: 0 })
    write(gate?: string) {
      return stayUntil(gate);
    }

    @ReadLocked({ waitTime: 0 })
    read(gate?: string) {
      return stayUntil(gate);
    }

    @RateLimited(1, { waitTime: 0 })
    oneAtOnce(gate?: string) {
      return stayUntil(gate);
    }

    @RateLimited(1, { per: '1h', waitTime: 0 })
    oneAnHour(gate?: string) {
      return stayUntil(gate);
    }

    @OnOneInstance()
    scheduled() {
      return stayUntil();
    }

    @Cached('price:#{0}', { ttl: '1h' })
    async price(_id: number, loaded: number) {
      return loaded;
    }

    @CacheEvict('price:#{0}')
    async reprice(_id: number) {}

    @Once('event:#{0}', { ttl: '1h' })
    async handle(_id: string, result: string) {
      return result;
    }

    @RateLimited(1, { per: '1h', waitTime: 0, key: 'mail:#{1}' })
    mail(gate: string | undefined, _to: string) {
      return stayUntil(gate);
    }
  }

  const imports = [library.RedissonModule.forRoot(options)];
  app = await NestFactory.createApplicationContext(
    { module: class App {}, imports, providers: [Shop] },
    { logger: false, abortOnError: false },
  );
  service = app.get(Shop);
}

export const stopApp = () => app.close();

export const invoke = (_: JobContext, method: string, ...args: unknown[]) => service[method](...args);

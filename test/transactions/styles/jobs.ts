// One replica: a Nest app with `RedissonModule.forRoot()`, a database client and a service as the README shows it.
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type INestApplicationContext, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  Cached,
  CacheEvict,
  CachePut,
  Locked,
  Once,
  ReadLocked,
  RedissonClient,
  RedissonModule,
  type RedissonOptions,
  unitOfWork,
} from 'nestjs-redisson';
import type { JobContext } from '../../support/spawn.js';
import { type Client, clients, type Handle } from './clients.js';
import { type Cell, FAILURE, FIRST_PAYMENT, type Step, type Style } from './plan.js';

const PRICES = { cache: 'prices', ttl: '1h' };

let app: INestApplicationContext | undefined;
let client: Client;
let shop: Shop;
let style: Style;

class Hidden {
  constructor(readonly reveal: () => Handle) {}
}

const reveal = (handle: Handle): Handle => (handle instanceof Hidden ? handle.reveal() : handle);

@Injectable()
class Shop {
  @Locked('stock:#{0}')
  async reserve(id: number, handle: Handle): Promise<boolean> {
    const stock = await client.read(reveal(handle), id);
    if (stock > 0) await client.write(reveal(handle), id, stock - 1);
    return stock > 0;
  }

  @Cached('#{0}', PRICES)
  async price(id: number, handle: Handle): Promise<number> {
    return client.read(reveal(handle), id);
  }

  @CacheEvict('#{0}', PRICES)
  async setPrice(id: number, handle: Handle, value: number): Promise<void> {
    await client.write(reveal(handle), id, value);
  }

  @CachePut('#{0}', PRICES)
  async putPrice(id: number, handle: Handle, value: number): Promise<number> {
    await client.write(reveal(handle), id, value);
    return value;
  }

  @Once('payment:#{0}', { ttl: '1h' })
  async pay(payment: number, handle: Handle): Promise<string> {
    await client.insert(reveal(handle), randomInt(FIRST_PAYMENT, 2 ** 31), payment);
    return 'paid';
  }

  @Locked('#{0}')
  async locked(_name: string, _handle: Handle, work: () => Promise<unknown>): Promise<unknown> {
    return work();
  }

  @ReadLocked('#{0}')
  async readLocked(_name: string, _handle: Handle, work: () => Promise<unknown>): Promise<unknown> {
    return work();
  }

  @Once('job:#{0}', { ttl: '1h' })
  async once(_name: string, _handle: Handle, work: () => Promise<unknown>): Promise<void> {
    await work();
  }

  @CacheEvict('#{0}', PRICES)
  async evicting(_id: number, _handle: Handle, work: () => Promise<unknown>): Promise<unknown> {
    return work();
  }
}

/** @param options Null leaves the module out. */
export async function boot({ emit }: JobContext, cell: Cell, url: string, options: RedissonOptions | null) {
  await stop();
  const [name, database] = cell;
  [client, style] = [await clients[name](url, database), cell[2]];
  const log = (line: string) => emit('log', line);

  @Module({
    imports: options ? [RedissonModule.forRoot({ ...options, logger: { warn: log, error: log } })] : [],
    providers: [Shop, { provide: 'DATABASE', useValue: client.provider }],
  })
  class AppModule {}

  app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'], abortOnError: false });
  shop = app.get(Shop);
}

export async function stop() {
  if (app === undefined) return;
  await app.close();
  app = undefined;
  await client.close();
}

export function perform(context: JobContext, ...steps: Step[]): Promise<unknown> {
  const conflicted = new Set<Step>();

  async function run(steps: Step[], handle: Handle): Promise<unknown> {
    let result: unknown;
    for (const step of steps) {
      const given = handle && style.endsWith('hidden') ? new Hidden(() => handle) : handle;
      // Called from here, as an application's own function would.
      result = await take(step, handle, given);
    }
    return result;
  }

  function take(step: Step, handle: Handle, given: Handle): unknown {
    switch (step[0]) {
      case 'transaction':
      case 'READ COMMITTED':
      case 'REPEATABLE READ': {
        const [kind, ...steps] = step;
        const begin = style === 'callback' ? client.callback! : client.byHand!;
        return begin((inner) => run(steps, inner), kind === 'transaction' ? undefined : kind);
      }
      case 'savepoint':
        return client.savepoint!(handle, (inner) => run(step.slice(1) as Step[], inner));
      case 'unitOfWork':
        return unitOfWork(() => run(step.slice(1) as Step[], handle));
      case 'attempt':
        return run(step.slice(1) as Step[], handle).catch((error: Error) => {
          if (error.message !== FAILURE) throw error;
        });
      case 'ignoreError':
        return run([step[1]], handle).catch((error: Error) => error.name);
      case 'together':
        return Promise.all((step.slice(1) as Step[]).map((each) => run([each], handle)));
      case 'all':
        return (async () => {
          const results: unknown[] = [];
          for (const each of step.slice(1) as Step[]) results.push(await run([each], handle));
          return results;
        })();
      case 'locked':
      case 'readLocked':
      case 'once':
      case 'evicting':
        return shop[step[0]](step[1] as never, given, () => run(step.slice(2) as Step[], handle));
      case 'reserve':
      case 'price':
      case 'pay':
        return shop[step[0]](step[1], given);
      case 'multiLock':
        return app!
          .get(RedissonClient)
          .getMultiLock(...step[1])
          .withLock(() => {}, { waitTime: step[2] });
      case 'reserveUnseen':
        return shop.reserve(step[1], new Hidden(() => handle));
      case 'setPrice':
      case 'putPrice':
        return shop[step[0]](step[1], given, step[2]);
      case 'evict':
        return shop.evicting(step[1], undefined, async () => {});
      case 'read':
        return client.read(handle, step[1]);
      case 'write':
      case 'insert':
        return client[step[0]](handle, step[1], step[2]).then(() => {});
      case 'conflict':
        return conflicted.has(step) ? undefined : conflicted.add(step) && conflict(handle, step[1]);
      case 'stop':
        context.emit(step[1]);
        return context.signalled(step[1]);
      case 'work':
        return sleep(step[1]);
      case 'fail':
        throw new Error(FAILURE);
    }
  }

  return run(steps, undefined);
}

/** Has the row changed behind the transaction's snapshot, and then writes it. MongoDB answers with a retry. */
async function conflict(handle: Handle, id: number): Promise<void> {
  const value = await client.read(handle, id);
  await client.write(undefined, id, value + 1);
  await client.write(handle, id, value + 2);
}

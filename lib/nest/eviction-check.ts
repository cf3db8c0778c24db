import type { DiscoveryService } from '@nestjs/core';
import { type RedissonError, RedisUnavailableError } from '../core/errors.js';
import { checkEviction } from '../servers/checks.js';
import type { AppClients } from './app-clients.js';

/** A decorator that keeps a lock, a permit or a record in Redis. */
interface Need {
  /** As in `@Locked on Shop.buy`. */
  readonly context: string;
  readonly client: string | undefined;
}

const NEEDS = Symbol.for('nestjs-redisson.needs-no-eviction');

const needsOf = (prototype: object): Need[] => (Reflect.getMetadata(NEEDS, prototype) ?? []) as Need[];

const LOCKING_DECORATORS = ['Locked', 'ReadLocked', 'WriteLocked', 'Once', 'OncePerTick', 'OnOneInstance'];

/** Whether a method decorator keeps something that Redis must not evict. Without `per`, a limit holds permits. */
export function needsNoEviction(decorator: string, options: object): boolean {
  return decorator === 'RateLimited'
    ? Reflect.get(options, 'per') === undefined
    : LOCKING_DECORATORS.includes(decorator);
}

/** Makes an app that has this class refuse to start on a server that evicts. */
export function requireNoEviction(prototype: object, context: string, client: string | undefined): void {
  Reflect.defineMetadata(NEEDS, [...needsOf(prototype), { context, client }], prototype);
}

/** Fails at start-up with the eviction error that the first call of a decorated method would get. */
export async function checkEvictionNeeds(clients: AppClients, discovery: DiscoveryService): Promise<void> {
  const needs = [...discovery.getProviders(), ...discovery.getControllers()].flatMap(
    ({ instance, metatype }) => {
      const owner: unknown = instance ?? metatype?.prototype;
      return typeof owner === 'object' && owner !== null ? needsOf(owner) : [];
    },
  );
  for (const { name, runtime } of clients.all) {
    const need = needs.find(({ client }) => client === name);
    if (need === undefined) continue;
    await checkEviction(runtime.transport).catch(({ message, detail }: RedissonError) => {
      const cause = `${need.context} cannot work on this server.`;
      throw new RedisUnavailableError(`${cause} ${message}`, { detail: `${cause} ${detail}` });
    });
  }
}

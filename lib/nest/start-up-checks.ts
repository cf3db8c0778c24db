import { randomUUID } from 'node:crypto';
import type { DiscoveryService } from '@nestjs/core';
import type { RedissonClient } from '../client.js';
import { InvalidArgumentError, quote, type RedissonError, RedisUnavailableError } from '../core/errors.js';
import { checkEviction } from '../servers/checks.js';
import type { AppClients } from './app-clients.js';
import type { Class } from './client-binding.js';
import { DERIVED_SUFFIXES } from './method-key.js';

/** Fails at start-up, rather than at the first call, if two classes derive the same default key. */
export function checkDerivedNames(clients: AppClients, discovery: DiscoveryService): void {
  for (const { metatype, instance } of [...discovery.getProviders(), ...discovery.getControllers()]) {
    const owner: unknown = (instance as object | undefined)?.constructor ?? metatype;
    if (typeof owner !== 'function') continue;
    for (const suffix of (Reflect.getMetadata(DERIVED_SUFFIXES, owner) ?? []) as string[]) {
      clients.all
        .find(({ token }) => Reflect.hasMetadata(token, owner.prototype as object))
        ?.noteDerivedName(owner as Class, owner.name + suffix);
    }
  }
}

/** Which of two clients with one name a provider gets depends on the order of imports, so they must agree. */
export async function checkSameServer(clients: AppClients): Promise<void> {
  for (const { name, client } of clients.all) {
    const first = clients.all.find((binding) => binding.name === name)!.client;
    if (first === client || (await shareData(first, client))) continue;
    throw new InvalidArgumentError(
      `RedissonModule is imported more than once ${name === undefined ? 'without a name' : `with the name ${quote(name)}`}, ` +
        'for different servers, databases or key prefixes, so two callers could hold the same lock at once. ' +
        "Import it once, or give each further client its own name: forRoot({ name: 'cache', … }), with { client: 'cache' } on its decorators.",
    );
  }
}

/**
 * Whether two clients see the same keys. Comparing addresses is not enough: a server has many, and databases and
 * prefixes divide it. The probe is a rate limit, because locks are refused on a server that evicts.
 */
async function shareData(one: RedissonClient, other: RedissonClient): Promise<boolean> {
  const name = `nestjs-redisson:same-server:${randomUUID()}`;
  const [probe, view] = [one, other].map((client) => client.getRateLimiter(name, { rate: 1, per: '10m' }));
  await probe!.acquire({ label: 'start-up' });
  const isSeen = (await view!.availablePermits()) === 0;
  await probe!.reset();
  return isSeen;
}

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

import { randomUUID } from 'node:crypto';
import type { DiscoveryService } from '@nestjs/core';
import type { RedissonClient } from '../client.js';
import { messageOf, quote } from '../core/errors.js';
import type { AppClients } from './app-clients.js';
import { DERIVES_NAME } from './binding.js';

/** Warns now of two classes that derive one name, rather than at their first calls. */
export function checkDerivedNames(clients: AppClients, discovery: DiscoveryService): void {
  for (const { metatype, instance } of [...discovery.getProviders(), ...discovery.getControllers()]) {
    const owner: unknown = (instance as object | undefined)?.constructor ?? metatype;
    if (typeof owner !== 'function' || !Reflect.hasMetadata(DERIVES_NAME, owner)) continue;
    clients.all
      .find(({ token }) => Reflect.hasMetadata(token, owner.prototype as object))
      ?.noteDerivedName(owner as abstract new () => unknown);
  }
}

/** Which of two clients with one name a provider gets depends on the order of imports, so they must agree. */
export async function checkSameServer(clients: AppClients): Promise<void> {
  for (const { name, client } of clients.all) {
    const first = clients.all.find((binding) => binding.name === name)!.client;
    if (first === client) continue;
    const twice = `RedissonModule is imported more than once ${name === undefined ? 'without a name' : `with the name ${quote(name)}`}`;
    const fix =
      "Import it once, or give each further client its own name: forRoot({ name: 'cache', … }), with { client: 'cache' } on its decorators.";
    try {
      if (await shareLocks(first, client)) continue;
      clients.log.error(
        `${twice}, for different servers, databases or key prefixes. Two callers can then hold the same lock at once. ${fix}`,
      );
    } catch (error) {
      clients.log.error(`${twice}, and the two could not be compared. ${messageOf(error)} ${fix}`);
    }
  }
}

/** Addresses cannot tell: one server has many, and a database or a prefix splits it. */
function shareLocks(one: RedissonClient, other: RedissonClient): Promise<boolean> {
  const name = `nestjs-redisson:same-server:${randomUUID()}`;
  return one.getLock(name).withLock(() => other.getLock(name).isLocked(), { label: 'start-up' });
}

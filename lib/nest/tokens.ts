import { Inject, type InjectionToken } from '@nestjs/common';
import { RedissonClient } from '../client.js';
import { checkName } from '../core/arguments.js';
import { sharedByBuilds } from '../core/shared-by-builds.js';

/** The injection token of the unnamed client's `client.redis`. */
export const REDIS_CONNECTION: unique symbol = Symbol.for('nestjs-redisson.redis');
/** Symbol aliases of our classes, through which the ESM and CommonJS builds reach each other's providers. */
export const DEFAULT_CLIENT = Symbol.for('nestjs-redisson.client');
export const HEALTH_INDICATOR = Symbol.for('nestjs-redisson.health');

const requested = sharedByBuilds('names', () => ({
  names: new Set<string>(),
  listeners: new Set<(name: string) => void>(),
}));

/** The injection token of a client, for `inject`, `app.get()` and `overrideProvider()`. */
export function getRedissonToken(name?: string): InjectionToken<RedissonClient> {
  return name === undefined ? RedissonClient : tokenOf('client', name);
}

export function connectionToken(name: string | undefined): symbol {
  return tokenOf('redis', name);
}

export function bindingToken(name: string | undefined): symbol {
  return tokenOf('binding', name);
}

/** Reports each name that code has asked for, or will. The test double stands in for all of them. */
export function onClientName(listener: (name: string) => void): void {
  clientNames().forEach((name) => listener(name));
  requested.listeners.add(listener);
}

export function clientNames(): string[] {
  return [...requested.names];
}

function tokenOf(kind: string, name: string | undefined): symbol {
  if (name === undefined) return Symbol.for(`nestjs-redisson.${kind}`);
  if (!requested.names.has(checkName(name, "The client's name"))) {
    requested.names.add(name);
    for (const listener of requested.listeners) listener(name);
  }
  return Symbol.for(`nestjs-redisson.${kind}:${name}`);
}

/** Injects the `RedissonClient` of that name, or the unnamed one. */
export function InjectRedisson(name?: string): PropertyDecorator & ParameterDecorator {
  return Inject(getRedissonToken(name));
}

/** Injects an ioredis connection for ordinary commands: that of the client `name`, or of the unnamed one. */
export function InjectRedis(name?: string): PropertyDecorator & ParameterDecorator {
  return Inject(connectionToken(name));
}

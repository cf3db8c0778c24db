import { type Command, Redis } from 'ioredis';
import { InvalidArgumentError } from '../core/errors.js';

export function unsupported(what: string): InvalidArgumentError {
  return new InvalidArgumentError(
    `FakeRedissonClient does not support ${what}. Mock that call, or test against a real Redis.`,
  );
}

/** An ioredis client that can be injected and spied on, and never opens a socket. */
export class NoRedis extends Redis {
  constructor() {
    super({ lazyConnect: true });
  }

  override connect(): Promise<never> {
    return Promise.reject(unsupported('connections to Redis'));
  }

  override duplicate(): never {
    throw unsupported('connections to Redis');
  }

  override sendCommand(command: Command): unknown {
    command.reject(unsupported(`the Redis command ${command.name.toUpperCase()}`));
    return command.promise;
  }
}

import { Inject } from '@nestjs/common';

/** The injection token of `client.redis`. */
export const REDIS_CONNECTION: unique symbol = Symbol.for('nestjs-redisson.redis');

/** Injects an ioredis connection for ordinary commands. */
export function InjectRedis(): PropertyDecorator & ParameterDecorator {
  return Inject(REDIS_CONNECTION);
}

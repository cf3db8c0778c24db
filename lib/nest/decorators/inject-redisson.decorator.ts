import { Inject } from '@nestjs/common';
import { connectionToken, getRedissonToken } from '../tokens.js';

/** Injects the `RedissonClient` of that name, or the unnamed one. */
export function InjectRedisson(name?: string): PropertyDecorator & ParameterDecorator {
  return Inject(getRedissonToken(name));
}

/** Injects an ioredis connection for ordinary commands: that of the client `name`, or of the unnamed one. */
export function InjectRedis(name?: string): PropertyDecorator & ParameterDecorator {
  return Inject(connectionToken(name));
}

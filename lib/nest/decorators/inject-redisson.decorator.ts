import { Inject } from '@nestjs/common';
import { getRedissonToken } from '../tokens.js';

/** Injects the `RedissonClient` of that name, or the unnamed one. */
export function InjectRedisson(name?: string): PropertyDecorator & ParameterDecorator {
  return Inject(getRedissonToken(name));
}

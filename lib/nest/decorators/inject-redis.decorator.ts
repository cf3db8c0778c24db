import { Inject } from '@nestjs/common';
import { connectionToken } from '../tokens.js';

/** Injects an ioredis connection for ordinary commands: that of the client `name`, or of the unnamed one. */
export function InjectRedis(name?: string): PropertyDecorator & ParameterDecorator {
  return Inject(connectionToken(name));
}

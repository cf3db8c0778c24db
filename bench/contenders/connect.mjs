import { Redis } from 'ioredis';

export async function connect(address, options) {
  const redis = new Redis({ ...address, ...options, lazyConnect: true });
  await redis.connect();
  return redis;
}

export const urlOf = ({ host, port }) => `redis://${host}:${port}`;

import { ThrottlerStorageRedisService } from '@nest-lab/throttler-storage-redis';
import { connect } from './connect.mjs';

export async function open(address, { redis }) {
  return { throttlerStorage: new ThrottlerStorageRedisService(await connect(address, redis)) };
}

import { RateLimiterRedis, RateLimiterRes } from 'rate-limiter-flexible';
import { connect } from './connect.mjs';

const admitted = () => true;

function refused(reason) {
  if (reason instanceof RateLimiterRes) return false;
  throw reason;
}

export async function open(address, { redis }) {
  const storeClient = await connect(address, redis);
  return {
    limiter(name, points, duration) {
      const limiter = new RateLimiterRedis({ storeClient, points, duration });
      return () => limiter.consume(name).then(admitted, refused);
    },
  };
}

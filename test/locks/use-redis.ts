import { useRedis as useServers } from '../support/use-redis.js';

/** Most of these tests end with holds still open, which their clients need not wait for when they close. */
export const useRedis: typeof useServers = (name, options) => {
  const redis = useServers(name, options);
  const client = redis.client.bind(redis);
  redis.client = (extra) => client({ shutdownTimeout: 0, ...extra });
  return redis;
};

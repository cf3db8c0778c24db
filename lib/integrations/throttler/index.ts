export { RedissonThrottlerStorage, type RedissonThrottlerStorageOptions } from './throttler-storage.js';

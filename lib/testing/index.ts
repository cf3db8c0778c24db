export { FakeRedissonClient, type FakeRedissonOptions } from './fake-client.js';
export { RedissonTestingModule } from './redisson-testing.module.js';
export { attachFakeRedisson } from './attach.js';

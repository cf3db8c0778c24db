import { expect, it } from '@jest/globals';
import { waitOnOffer } from '../locks/on-offer.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { PATIENTLY, type Taken } from './versions.js';

const redis = useRedis('standalone');
const listening = async () => ((await redis.admin.pubsub('NUMSUB', 'redisson_rwlock:{a}')) as number[])[1];

it("keeps the released version's waiter out of a lock that a release has granted, and then wakes it", async () => {
  const proxy = await redis.proxy();
  const client = redis.client({ url: proxy.url });
  const released = await redis.spawn('released/released.jobs.js');
  await released.run('stopPolling');

  // An offer lapses on a busy machine, and the lock then passes in the ordinary way.
  for (let wasGranted = false; !wasGranted;) {
    const { theirs, waiter } = await waitOnOffer(redis, client, { listening });
    let taken: Taken | undefined;
    const taking = released.run<Taken>('take', 'lock', 'a', PATIENTLY).then((hold) => (taken = hold));
    await until(async () => (await client.inspect('a')).waiting === 2);
    const attempts = proxy.count('lock.acquire');
    await theirs.release();
    const hold = await Promise.race([waiter.result, taking.then(() => undefined)]);
    wasGranted = hold !== undefined && proxy.count('lock.acquire') === attempts;
    expect(await released.run('take', 'lock', 'a')).toBeNull();
    expect([taken, hold].filter(Boolean)).toHaveLength(1);
    await hold?.release();
    await released.run('release', (await until(() => taken)).id);
    await (await waiter.result).release();
  }
});

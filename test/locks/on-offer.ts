import type { Hold, RedissonClient } from 'nestjs-redisson';
import { until } from '../support/until.js';
import type { useRedis } from '../support/use-redis.js';
import { blocked } from './helpers.js';

export const OFFERS = 'nestjs-redisson:offers:{a}';

/**
 * Makes the lock `a` hot for `client`, and leaves it waiting behind `theirs` with an offer that does not
 * lapse. A busy machine can make a hold too long to count as hot, so it goes on until the offer is there.
 */
export async function waitOnOffer(
  env: Pick<ReturnType<typeof useRedis>, 'client' | 'admin'>,
  client: RedissonClient,
  {
    listening,
    options = {},
    rival = {},
  }: { listening: () => Promise<unknown>; options?: object; rival?: object },
) {
  const [ours, other] = [client.getLock('a'), env.client(rival).getLock('a')];
  let hold = await ours.lock();
  for (;;) {
    const their = await blocked('a', () => other.lock());
    await hold.release();
    const theirs: Hold = await their.result;
    const waiter = await blocked('a', () => ours.lock(options));
    await until(listening);
    await ours.isLocked();
    const [offer] = await env.admin.hvals(OFFERS);
    if (offer?.includes(' ')) return { theirs, waiter };
    await theirs.release();
    hold = await waiter.result;
  }
}

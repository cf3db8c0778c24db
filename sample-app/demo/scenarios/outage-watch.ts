// A scenario's verdict is about its pattern only if Redis and the replicas answered throughout. Otherwise
// leases run out and caches miss, and the right way would be blamed for it.
import type { RedissonClient } from 'nestjs-redisson';
import { setTimeout as sleep } from 'node:timers/promises';
import { settings } from '../../settings.js';
import { type Step, stepNow } from '../actors/step.js';
import { post } from '../post.js';
import type { Replica } from '../replicas.service.js';
import { because, type Judgement } from './judgement.js';

const TICK_MS = 50;
/** Half of the shortest time that a scenario depends on, its `crashTimeout`. */
const REDIS_SILENCE_MS = 500;
/** Longer, because a replica on a busy machine is slow without being frozen. */
const REPLICA_SILENCE_MS = 3_000;
const REPLICA_TIMEOUT_MS = 10_000;

/**
 * Resolves once `work` has settled, or else once the first outage has ended or timed out.
 * @returns The outage, as a step at the time when its `note` last answered.
 */
export async function watchForOutage(
  work: Promise<unknown>,
  redisson: RedissonClient,
  replicas: Replica[],
): Promise<Step | undefined> {
  let isOver = false;
  void Promise.allSettled([work]).then(() => (isOver = true));

  // Redis's silence is counted in ticks, which stop while this process is frozen: that is not Redis's fault.
  let ticks = 0;
  const ticker = setInterval(() => ticks++, TICK_MS);

  async function watch(
    name: string,
    ping: () => Promise<unknown>,
    now: () => number,
    limit: number,
  ): Promise<Step | undefined> {
    for (let isLast = false; !isLast;) {
      // One more ping follows the work, which may have failed for the very outage that is sought.
      isLast = isOver;
      const [since, start] = [stepNow('silence', { note: name }), now()];
      if (!isLast) await sleep(TICK_MS);
      const [{ status }] = await Promise.allSettled([ping()]);
      if (status === 'rejected' || now() - start > limit) {
        isOver = true;
        return since;
      }
    }
    return undefined;
  }

  const outages = await Promise.all([
    watch(
      'Redis',
      () => redisson.ping(),
      () => ticks * TICK_MS,
      REDIS_SILENCE_MS,
    ),
    ...replicas.map(({ name, url }) => {
      const ping = (): Promise<unknown> =>
        post(`${url}/demo/actors/alive`, {}, { signal: AbortSignal.timeout(REPLICA_TIMEOUT_MS) });
      return watch(`Replica ${name}`, ping, () => performance.now(), REPLICA_SILENCE_MS);
    }),
  ]);
  clearInterval(ticker);
  // If this process was frozen, everyone else only seemed late.
  return outages.find((outage) => outage?.note === `Replica ${settings().name}`) ?? outages.find(Boolean);
}

export function judgeOutage(outage: Step): Judgement {
  return {
    verdict: 'interrupted',
    tone: 'warn',
    headline: 'Interrupted',
    summary: `${outage.note} did not answer during this run, so it says nothing about the code. Pick it again to repeat it.`,
    figures: [],
    decisive: because(outage, 'was no part of the scenario.'),
  };
}

import { setTimeout as sleep } from 'node:timers/promises';
import { RedissonThrottlerStorage } from 'nestjs-redisson/throttler';
import { clock } from '../history.js';
import { type Step, WAIT } from './workload.js';

/** All workers deliver the same event, or announce the same tick, for this long. */
const PERIOD = 400;
const currentPeriod = () => Math.floor(clock() / PERIOD);

export const once: Step = async ({ client, history, random }) => {
  const name = `event:${currentPeriod()}`;
  const from = clock();
  let ran = false;
  const work = async () => {
    ran = true;
    history.record('run', { name, at: clock() });
    await sleep(random.between(0, 60));
  };
  await client.getOnce('events', { ttl: '1h' }).run(name, work, { waitTime: WAIT });
  // The caller who ran the work may be answered before the record is written.
  if (!ran) history.record('duplicate', { name, from, until: clock() });
  return true;
};

export const tick: Step = async ({ client, history }) => {
  const ticks = client.getTicks('job', { overlap: false, rerun: false, waitTime: undefined });
  const time = currentPeriod();
  history.record('announced', { tick: time });
  await ticks.run([time], PERIOD, async () => void history.record('tickRun', { at: clock() }));
  return true;
};

const WIDE = { name: 'joint:wide', rate: 12, per: 500 };
const NARROW = { name: 'joint:narrow', rate: 8, per: 500, burst: 2 };

export const multiLimiter: Step = async ({ client, history }) => {
  const from = clock();
  const { allowed } = await client.getMultiLimiter(WIDE, NARROW).consume();
  if (allowed)
    for (const limit of [WIDE, NARROW]) history.record('charge', { ...limit, from, until: clock() });
  return allowed;
};

export const throttler: Step = async ({ client, history }) => {
  const [rate, per, from] = [6, 500, clock()];
  const { isBlocked } = await new RedissonThrottlerStorage(client).increment(
    'caller',
    per,
    rate,
    0,
    'default',
  );
  if (!isBlocked) history.record('charge', { name: 'throttler', rate, per, from, until: clock() });
  return !isBlocked;
};

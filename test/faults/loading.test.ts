import { afterAll, expect, test } from '@jest/globals';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { callEverything, everyCall, failureOf, holdKinds, SHORT_WAIT } from './primitives.js';

const FILLERS = 40;
// A loading server answers its clients each time it has read this much.
const FILLER_BYTES = 2 * 1024 * 1024;
const MICROSECONDS_PER_KEY = 75_000;

const folder = await mkdtemp(join(tmpdir(), 'nestjs-redisson-data-'));
const env = useRedis('standalone', {
  args: ['--dir', folder, '--rdbcompression', 'no', '--key-load-delay', String(MICROSECONDS_PER_KEY)],
});

afterAll(() => rm(folder, { recursive: true }));

test('while a server loads its data, a hasty call names LOADING, patient ones succeed and holds survive', async () => {
  const client = env.client({ commandTimeout: '20s' });
  const holds = await Promise.all(holdKinds.map(({ kind, open }) => open(client, kind).lock()));
  for (let index = 0; index < FILLERS; index++)
    await env.admin.setrange(`filler:${index}`, FILLER_BYTES, 'x');
  await env.admin.save();

  await env.topology.kill();
  const restarted = env.topology.restart();
  const hasty = env.client({ commandTimeout: 1000 });
  const patient = callEverything(client, 'patient', SHORT_WAIT);
  await until(async () => (await failureOf(hasty.getLock('hasty').tryLock())).message.includes('LOADING'));
  await restarted;

  expect(await patient).toEqual(everyCall('ok'));
  await Promise.all(holds.map((hold) => hold.release()));
});

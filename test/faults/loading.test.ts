import { afterAll, expect, test } from '@jest/globals';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { callEverything, everyCall, failureOf, holdKinds } from './primitives.js';

const FILLERS = 200;
const MICROSECONDS_PER_KEY = 15_000;

const folder = await mkdtemp(join(tmpdir(), 'nestjs-redisson-data-'));
const env = useRedis('standalone', {
  args: [
    ...['--dir', folder, '--rdbcompression', 'no'],
    ...['--key-load-delay', String(MICROSECONDS_PER_KEY), '--loading-process-events-interval-bytes', '1024'],
  ],
});

afterAll(() => rm(folder, { recursive: true }));

test('while a server loads its data, a hasty call names LOADING, patient ones succeed and holds survive', async () => {
  const client = env.client({ commandTimeout: '20s' });
  const holds = await Promise.all(holdKinds.map(({ kind, open }) => open(client, kind).lock()));
  for (let index = 0; index < FILLERS; index++) await env.admin.set(`filler:${index}`, 'x'.repeat(2048));
  await env.admin.save();

  await env.topology.kill();
  const restarted = env.topology.restart();
  const hasty = env.client({ commandTimeout: 700 });
  const patient = callEverything(client, 'patient');
  await until(async () => (await failureOf(hasty.getLock('hasty').tryLock())).message.includes('LOADING'));
  await restarted;

  expect(await patient).toEqual(everyCall('ok'));
  await Promise.all(holds.map((hold) => hold.release()));
});

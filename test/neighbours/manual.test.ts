// What the manual says about the behaviour of neighbours.
import { createRequire } from 'node:module';
import { describe, expect, it } from '@jest/globals';
import { useRedis } from '../support/use-redis.js';
import { NESTS, usePrograms } from './programs.js';

const redis = useRedis('standalone');

describe.each(NESTS)('on Nest $version', (nest) => {
  const run = usePrograms(nest);

  it.each([true, false])(
    'a standalone microservice lets its holder finish, and listens meanwhile only after a signal (%s)',
    async (bySignal) => {
      const program = run('service-shutdown', { url: redis.topology.url, bySignal });
      expect(JSON.parse(await program.line('{'))).toEqual({ held: true, listening: bySignal });
    },
  );
});

describe('@nestjs/throttler 6.4', () => {
  const run = usePrograms(NESTS[0]!);

  it('takes blockDuration: 0 for the ttl, and passes on the 0 of a function', async () => {
    expect(JSON.parse(await run('old-throttler', { url: redis.topology.url }).line('{'))).toEqual({
      blocks: [60_000, 0, 0],
      statuses: [200, 200, 429],
    });
  });
});

it.each([
  ['3.5 skips the repeated hour', 11, '30 * * * *', 'Europe/Berlin', '10-31T00:30', '10-31T02:30'],
  ['4.4 does not', 12, '30 * * * *', 'Europe/Berlin', '10-31T00:30', '10-31T01:30'],
  [
    "4.4 calls 30 minutes after Sydney's jump",
    12,
    '30 2 * * *',
    'Australia/Sydney',
    '10-01T17:00',
    '10-02T16:30',
  ],
])('cron %s', (_, version, expression, zone, after, next) => {
  const load = createRequire(new URL(`nest-${version}/package.json`, import.meta.url));
  const start = load('luxon').DateTime.fromISO(`2027-${after}Z`, { zone });
  const call = new (load('cron').CronTime)(expression, zone).getNextDateFrom(start, zone);
  expect(call.toMillis()).toBe(Date.parse(`2027-${next}Z`));
});

import { hostname } from 'node:os';
import { describe, expect, it } from '@jest/globals';
import { useRedis } from '../support/use-redis.js';
import { NESTS, usePrograms } from './programs.js';

const redis = useRedis('standalone');
const BUSY = { code: 'LOCK_NOT_ACQUIRED', message: 'The resource is busy. Try again.' };
const LIMITED = {
  code: 'LIMIT_EXCEEDED',
  message: 'Too many requests. Try again later.',
  retryAfter: expect.closeTo(3_600_000, -6),
};
const inGraphQL = (answer: object) => ({
  extensions: Object.fromEntries(Object.entries(answer).filter(([field]) => field !== 'message')),
});
const inGrpc = (code: number, answer: typeof BUSY) => ({
  code,
  details: `${answer.code}: ${answer.message}`,
  trailers: { 'redisson-code': answer.code },
});
const BUSY_LOCK = { message: expect.stringContaining('Could not acquire the lock within 0 ms') };
const asMessages = [BUSY, LIMITED].map((answer) => ({ status: 'error', ...answer }));

describe.each(NESTS)('on Nest $version', (nest) => {
  const run = usePrograms(nest);

  async function answersWith(filtered: boolean) {
    const program = run('transports', { url: redis.topology.url, filtered });
    const printed = await program.line('{');
    expect(await program.ended).toEqual([0, null]);
    // Outside production, Apollo also sends the stack.
    for (const hidden of [
      'secret',
      `pid ${program.child.pid}`,
      JSON.stringify(hostname()).replaceAll('"', '\\"'),
    ])
      expect(printed).not.toContain(hidden);
    return JSON.parse(printed);
  }

  it('callers get the code and the public message, from handlers and guards', async () => {
    const { graphql, fields, context, subscriptions, grpc, ...messages } = await answersWith(false);
    expect(graphql).toMatchObject([BUSY, LIMITED].map(inGraphQL));
    expect(fields).toMatchObject([BUSY, BUSY, BUSY].map(inGraphQL));
    expect(context).toMatchObject([{ ...BUSY_LOCK, ...inGraphQL(BUSY) }]);
    expect(subscriptions).toMatchObject([BUSY_LOCK, BUSY_LOCK]);
    expect(grpc).toMatchObject([inGrpc(10, BUSY), inGrpc(8, LIMITED), inGrpc(10, BUSY), inGrpc(10, BUSY)]);
    expect(Number(grpc[1].trailers['redisson-retry-after'])).toEqual(LIMITED.retryAfter);
    expect(messages).toEqual({
      gateway: asMessages,
      hybrid: asMessages,
      inheriting: asMessages,
      alone: asMessages,
    });
  });

  it("the app's own filters get our classes, wherever Nest applies them", async () => {
    const own = ['own filter got LockNotAcquiredError', 'own filter got LimitExceededError'];
    expect(await answersWith(true)).toMatchObject({
      graphql: own.map((message) => ({ message })),
      fields: [BUSY, BUSY, BUSY].map(inGraphQL),
      gateway: own,
      hybrid: asMessages,
      inheriting: own,
      alone: own,
    });
  });

  it('GraphQL serves the Date of a cached row, with `type` and without', async () => {
    const program = run('cached-rows', { url: redis.topology.url });
    const order = { placedAt: '1970-01-01T00:00:00.000Z' };
    const answer = { data: { typed: order, plain: order } };
    expect(JSON.parse(await program.line('{'))).toEqual({ miss: answer, hit: answer, loads: 2 });
  });
});

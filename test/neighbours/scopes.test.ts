import { describe, expect, it } from '@jest/globals';
import { useRedis } from '../support/use-redis.js';
import { NESTS, usePrograms } from './programs.js';

const redis = useRedis('standalone');

describe.each(NESTS)('on Nest $version', (nest) => {
  const run = usePrograms(nest);

  it('listeners that nobody awaits wait for their turn, and awaited ones re-enter', async () => {
    expect(JSON.parse(await run('events', { url: redis.topology.url }).line('{'))).toEqual({
      balances: { emit: 89, requestScoped: 89, deferred: 89, publish: 89, aggregate: 89, saga: 89 },
      awaited: [99, 99],
      beforeCommit: 90,
      listeners: 0,
      publisherHeld: 'account',
    });
  });

  it("a ClientProxy's replies have their own caller's locks and disconnect, never its opener's", async () => {
    const outcomes = {
      opener: 'entered',
      other: 'LOCK_NOT_ACQUIRED',
      leaver: 499,
      later: 'LOCK_NOT_ACQUIRED',
    };
    expect(JSON.parse(await run('client-proxies', { port: redis.topology.port }).line('{'))).toEqual({
      tcp: outcomes,
      redis: outcomes,
      grpc: outcomes,
    });
  });

  it('@Once on a handler that answers through a callback stops the start', async () => {
    expect(JSON.parse(await run('own-answers', {}).line('['))).toEqual([
      expect.stringContaining('@Once on Chat.say: the method answers through @Ack()'),
      expect.stringContaining('@Once on Files.upload: the method answers through @GrpcStreamCall()'),
    ]);
  });
});

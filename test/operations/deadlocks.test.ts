import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { RedissonClient } from 'nestjs-redisson';
import { spawnWorker, type Worker } from '../support/spawn.js';
import { startStandalone } from '../support/topologies.js';
import { deferred, until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

// Detection takes seconds of mere waiting, so these run together, each under a prefix of its own.
describe('deadlock detection', () => {
  let server, otherServer;
  const clients: RedissonClient[] = [];
  const workers: Worker[] = [];

  beforeAll(async () => {
    [server, otherServer] = await Promise.all([startStandalone(), startStandalone()]);
  }, 180_000);

  afterAll(async () => {
    await Promise.all([
      ...workers.map((worker) => worker.kill()),
      ...clients.map((client) => client.close()),
    ]);
    await Promise.all([server.stop(), otherServer.stop()]);
  });

  function connect(keyPrefix: string, { options } = server) {
    const errors: string[] = [];
    const logger = { warn() {}, error: (line) => errors.push(line) };
    const client = new RedissonClient({
      ...options,
      keyPrefix,
      logger,
      onDeadlock: 'reject',
      shutdownTimeout: 0,
    });
    clients.push(client);
    return { client, errors };
  }

  /** One process for each name, which holds it and then asks for the next. */
  async function ring(keyPrefix: string, names: string[], policies: ('report' | 'reject')[]) {
    const members = await Promise.all(
      policies.map((onDeadlock) =>
        spawnWorker('operations/jobs.js', { ...server.options, keyPrefix, onDeadlock }),
      ),
    );
    workers.push(...members);
    const outcomes = members.map((member, i) => {
      member.start('forwardDeadlocks');
      return member.run('nest', names[i], names[(i + 1) % names.length]).then(() => 'done', codeOf);
    });
    await Promise.all(members.map((member, i) => member.event(`held:${names[i]}`)));
    members.forEach((member, i) => member.signal(`go:${names[i]}`));
    const all = (event) => members.flatMap((member) => member.emitted<{ cycle: string[] }>(event));
    return { outcomes, all };
  }

  const codeOf = (error): string => error.code;

  /** Resolves once every client under the prefix has compared reports several times. */
  function afterChecks(prefix: string, reporters: number, { admin } = server) {
    return until(async () => {
      const reports: string[] = await admin.hvals(`${prefix}nestjs-redisson:waits`);
      const editions = reports.map((text) => JSON.parse(text.slice(text.indexOf(' '))).edition);
      return editions.length === reporters && editions.every((edition) => edition >= 5);
    });
  }

  test.concurrent('reports a cycle once, by name, and lets both wait', async () => {
    const { outcomes, all } = await ring('report:', ['stock', 'ledger'], ['report', 'report']);
    await afterChecks('report:', 2);

    expect(all('deadlock')).toEqual([
      { cycle: expect.arrayContaining(['stock', 'ledger']), rejected: false },
    ]);
    expect(all('log')).toContainEqual(expect.stringMatching(/^Deadlock: .*"stock" -> "ledger"/));
    expect(await Promise.race([...outcomes, sleep(0, 'waiting')])).toBe('waiting');
  });

  test.concurrent('rejects exactly one member of a three-way cycle, and the others finish', async () => {
    const { outcomes, all } = await ring('three:', ['a', 'b', 'c'], ['reject', 'reject', 'reject']);

    expect((await Promise.all(outcomes)).sort()).toEqual(['DEADLOCK', 'done', 'done']);
    expect(all('deadlock').map(({ cycle }) => cycle.join(''))).toEqual([
      expect.stringMatching(/^(abc|bca|cab)$/),
    ]);
    await until(async () => (await server.keys('three:*')).length === 0);
  });

  test.concurrent('picks the member that may reject', async () => {
    const { outcomes } = await ring('mixed:', ['a', 'b'], ['reject', 'report']);
    expect(await Promise.all(outcomes)).toEqual(['DEADLOCK', 'done']);
  });

  test.concurrent('finds a cycle through a sibling turn', async () => {
    const { client } = connect('turns:');
    const [a, b] = [client.getLock('a'), client.getLock('b')];
    const [hasTurn, hasB] = [deferred(), deferred()];
    const cross = (outer, mine, theirs, inner) =>
      outer
        .withLock(async () => {
          mine.resolve();
          await theirs.promise;
          await inner.withLock(() => {});
        })
        .then(() => 'done', codeOf);

    const outcomes: string[] = await a.withLock(() =>
      Promise.all([cross(a, hasTurn, hasB, b), cross(b, hasB, hasTurn, a)]),
    );
    expect(outcomes.sort()).toEqual(['DEADLOCK', 'done']);
  });

  test.concurrent('raises no alarm over a long plain chain', async () => {
    const links = Array.from({ length: 6 }, () => connect('chain:'));
    const end = await connect('chain:').client.getLock('6').lock();
    const holds = await Promise.all(links.map(({ client }, i) => client.getLock(`${i}`).lock()));
    const waits = links.map(({ client }, i) =>
      holds[i]!.run(() => client.getLock(`${i + 1}`).withLock(() => 'done')).finally(() =>
        holds[i]!.release(),
      ),
    );
    await afterChecks('chain:', links.length);
    await end.release();

    expect(await Promise.all(waits)).toEqual(links.map(() => 'done'));
    expect(links.flatMap(({ errors }) => errors)).toEqual([]);
  });

  test.concurrent('does not confuse locks of one name on two servers', async () => {
    const [here, there] = [connect('two:'), connect('two:', otherServer)];
    const blocker = await connect('two:', otherServer).client.getLock('x').lock();
    const wait = here.client
      .getLock('x')
      .withLock(() =>
        there.client.getLock('own').withLock(() => there.client.getLock('x').withLock(() => 'done')),
      )
      .catch(codeOf);
    await Promise.race([wait, afterChecks('two:', 1, otherServer)]);
    await blocker.release();

    expect(await wait).toBe('done');
  });
});

describe('without contention', () => {
  const redis = useRedis('standalone');

  test('nested locks send nothing but their acquisitions and releases', async () => {
    const proxy = await redis.proxy();
    const client = redis.client({ url: proxy.url, onDeadlock: 'reject' });
    await client.connect();
    const before = proxy.count();
    // Longer than a waiter takes to come under suspicion.
    await client.getLock('a').withLock(() => client.getLock('b').withLock(() => sleep(2600)));

    expect(proxy.count() - before).toBe(4);
  });
});

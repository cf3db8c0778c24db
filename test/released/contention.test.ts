import { expect, it } from '@jest/globals';
import type { LockInfo } from 'nestjs-redisson';
import type { Worker } from '../support/spawn.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { eachWay, PATIENTLY, type Taken } from './versions.js';

const redis = useRedis();
const TURNS = 20;

eachWay(redis, { polling: true }, (versions) => {
  const queued = (name: string, waiting: number) =>
    until(async () => (await versions.a.run<LockInfo>('inspect', name)).waiting === waiting);

  it.each([
    ['lock', 'lock'],
    ['lock', 'fair'],
    ['fair', 'lock'],
    ['fair', 'fair'],
    ['fenced', 'multi'],
    ['multi', 'fenced'],
    ['read', 'write'],
    ['write', 'read'],
    ['permit', 'permit'],
  ])("gives both their turns, never together, when a's busy %s meets b's %s", async (ofA, ofB) => {
    const { a, b } = versions;
    const name = versions.name();
    const turns = (worker: Worker) => worker.emitted(`turn ${name}`).length;
    const moreTurns = async (worker: Worker) => {
      const goal = turns(worker) + TURNS;
      await until(() => turns(worker) >= goal, { what: `${TURNS} turns for ${worker === a ? 'a' : 'b'}` });
    };
    const overlaps = [a.run('contend', ofA, name)];
    try {
      await moreTurns(a);
      overlaps.push(b.run('contend', ofB, name));
      await moreTurns(b);
      await moreTurns(a);
    } finally {
      await Promise.all([a.run('stop', name), b.run('stop', name)]);
      await Promise.allSettled(overlaps);
    }
    expect(await Promise.all(overlaps)).toEqual([0, 0]);
  });

  it('serves a fair lock in order of arrival', async () => {
    const { a, b } = versions;
    const name = versions.name();
    const { id } = await a.run<Taken>('take', 'fair', name);
    const waits: Promise<unknown>[] = [];
    for (const worker of [b, a, a, b, b, a]) {
      waits.push(worker.run('signFairly', name, 'order', waits.length));
      await queued(name, waits.length);
    }
    await a.run('release', id);
    await Promise.all(waits);
    const [list] = await redis.keys('*order');
    expect(await redis.admin.lrange(list!, 0, -1)).toEqual(['0', '1', '2', '3', '4', '5']);
  });

  it("keeps a's new readers behind b's waiting writer", async () => {
    const { a, b } = versions;
    const name = versions.name();
    const { id } = await a.run<Taken>('take', 'read', name);
    const writing = b.run('take', 'write', name, PATIENTLY);
    await queued(name, 1);
    expect(await a.run('take', 'read', name)).toBeNull();
    await a.run('release', id);
    expect(await writing).not.toBeNull();
  });

  it('gives no stale read while both write and read one entry', async () => {
    const { a, b } = versions;
    const name = versions.name();
    expect(await Promise.all([a.run('churn', name, 45), b.run('churn', name, 45)])).toEqual([[], []]);
  });

  it('finds a deadlock between them', async () => {
    const { a, b } = versions;
    const [first, second] = [versions.name(), versions.name()];
    await Promise.all([a.run('reportDeadlocks'), b.run('reportDeadlocks')]);
    const calls = Promise.allSettled([a.run('takeBoth', first, second), b.run('takeBoth', second, first)]);
    await Promise.all([a.event(`holding ${first}`), b.event(`holding ${second}`)]);
    a.signal(first);
    b.signal(second);
    const { cycle } = await until(() =>
      [a, b]
        .flatMap((worker) => worker.emitted<{ cycle: string[] }>('deadlock'))
        .find((deadlock) => deadlock.cycle.includes(first)),
    );
    expect(cycle.toSorted()).toEqual([first, second].sort());
    await a.run('call', ['getLock', first], 'forceUnlock');
    await calls;
  });
});

import { expect, it } from '@jest/globals';
import { ON, PAST_A_VERDICT } from '../crashes/support.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const KINDS = ['lock', 'fair', 'read', 'permit'];
const rivalOf = (kind: string) => (kind === 'read' ? 'write' : kind);
const spawnBoth = () =>
  Promise.all([redis.spawn('released/released.jobs.js'), redis.spawn('released/jobs.js', ON)]);

it('never takes a holder without crashTimeout for dead', async () => {
  const [released, current] = await spawnBoth();
  const name = redis.name();
  for (const kind of KINDS) expect(await released.run('take', kind, name + kind)).not.toBeNull();
  await released.kill();
  const rivals = KINDS.map((kind) =>
    current.run('take', rivalOf(kind), name + kind, { waitTime: PAST_A_VERDICT }),
  );
  expect(await Promise.all(rivals)).toEqual(KINDS.map(() => null));
});

it.each([
  ['released/released.jobs.js', 'released/jobs.js'],
  ['released/jobs.js', 'released/released.jobs.js'],
])('frees what %s held for %s, once it is dead and not before', async (holding, waiting) => {
  const [holder, waiter] = await Promise.all([redis.spawn(holding, ON), redis.spawn(waiting, ON)]);
  const name = redis.name();
  const rivals = (waitTime: number) =>
    Promise.all(KINDS.map((kind) => waiter.run('take', rivalOf(kind), name + kind, { waitTime })));
  for (const kind of KINDS) expect(await holder.run('take', kind, name + kind)).not.toBeNull();
  holder.pause();
  expect(await rivals(PAST_A_VERDICT)).toEqual(KINDS.map(() => null));
  await holder.kill();
  expect(await rivals(10_000)).not.toContain(null);
});

it('excludes the released version, which can tell who holds', async () => {
  const [released, current] = await spawnBoth();
  const name = redis.name();
  for (const kind of KINDS) {
    expect(await current.run('take', kind, name + kind)).not.toBeNull();
    expect(await released.run('take', rivalOf(kind), name + kind)).toBeNull();
  }
  const holders = [expect.objectContaining({ client: 'nestjs-redisson', pid: current.pid })];
  expect(await released.run('listLocks')).toEqual(
    ['fair', 'lock', 'read'].map((kind) => expect.objectContaining({ name: name + kind, holders })),
  );
});

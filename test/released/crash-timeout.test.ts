import { expect, it } from '@jest/globals';
import { ON, PAST_A_VERDICT } from '../crashes/support.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const KINDS = ['lock', 'fair', 'read', 'permit'];
const rivalOf = (kind: string) => (kind === 'read' ? 'write' : kind);
const spawnBoth = () =>
  Promise.all([redis.spawn('released/released.jobs.js'), redis.spawn('released/jobs.js', ON)]);

it('never takes the released version for dead', async () => {
  const [released, current] = await spawnBoth();
  const name = redis.name();
  for (const kind of KINDS) expect(await released.run('take', kind, name + kind)).not.toBeNull();
  await released.kill();
  const rivals = KINDS.map((kind) =>
    current.run('take', rivalOf(kind), name + kind, { waitTime: PAST_A_VERDICT }),
  );
  expect(await Promise.all(rivals)).toEqual(KINDS.map(() => null));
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

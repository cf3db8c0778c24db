import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { useRedis } from '../support/use-redis.js';
import { eachWay } from './versions.js';

const redis = useRedis();

eachWay(redis, { polling: true }, (versions) => {
  const onBoth = (job: string, ...args: unknown[]) =>
    Promise.all([versions.a.run(job, ...args), versions.b.run(job, ...args)]);

  beforeAll(() => onBoth('startApp', { ...redis.options, keyPrefix: versions.keyPrefix }));
  afterAll(() => onBoth('stopApp'));

  it.each([
    ['locked', 'locked', 'LOCK_NOT_ACQUIRED'],
    ['keyed', 'keyed', 'LOCK_NOT_ACQUIRED'],
    ['write', 'read', 'LOCK_NOT_ACQUIRED'],
    ['read', 'write', 'LOCK_NOT_ACQUIRED'],
    ['oneAtOnce', 'oneAtOnce', 'LIMIT_EXCEEDED'],
    ['oneAnHour', 'oneAnHour', 'LIMIT_EXCEEDED'],
  ])("a's %s() shuts out b's %s()", async (running, refused, code) => {
    const { a, b } = versions;
    const gate = versions.name();
    const call = a.run('invoke', running, gate, { id: 7 });
    await a.event(gate);
    await expect(b.run('invoke', refused, null, { id: 7 })).rejects.toMatchObject({ code });
    a.signal(gate);
    expect(await call).toBe('ran');
  });

  it('shares the default cache', async () => {
    const { a, b } = versions;
    await a.run('invoke', 'price', 7, 100);
    expect(await b.run('invoke', 'price', 7, 200)).toBe(100);
    await b.run('invoke', 'reprice', 7);
    expect(await a.run('invoke', 'price', 7, 300)).toBe(300);
  });

  it("gives b the result of a's @Once run", async () => {
    const { a, b } = versions;
    const id = versions.name();
    expect([
      await a.run('invoke', 'handle', id, 'first'),
      await b.run('invoke', 'handle', id, 'again'),
    ]).toEqual(['first', 'first']);
  });

  it('shares the count of a keyed limit', async () => {
    await versions.a.run('invoke', 'mail', null, 'a@b.example');
    await expect(versions.b.run('invoke', 'mail', null, 'a@b.example')).rejects.toMatchObject({
      code: 'LIMIT_EXCEEDED',
    });
  });

  it('runs a scheduled job on one of them', async () => {
    const { a, b } = versions;
    expect([await a.run('invoke', 'scheduled'), await b.run('invoke', 'scheduled')]).toEqual([
      'ran',
      undefined,
    ]);
  });
});

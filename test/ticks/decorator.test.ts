import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { applyDecorators } from '@nestjs/common';
import { Cron, Interval, ScheduleModule, SchedulerRegistry, Timeout } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import { OncePerTick, OnOneInstance } from 'nestjs-redisson';
import { attachFakeRedisson, RedissonTestingModule } from 'nestjs-redisson/testing';
import { useApps } from '../nest/apps.js';
import { until } from '../support/until.js';

const { redis, start, service, track } = useApps();
const NIGHT = Date.parse('2027-01-05T03:00:00Z');
const DAY = 86_400_000;
const nightly = (options = {}) => Cron('0 3 * * *', { timeZone: 'UTC', ...options });
const setClock = (time: number) => jest.spyOn(Date, 'now').mockReturnValue(time);

afterEach(() => void jest.restoreAllMocks());

/** A provider with one job, under the decorators from the top down. */
function jobUnder(...decorators: MethodDecorator[]) {
  const work = jest.fn(() => 'ran');
  class Billing {
    @applyDecorators(...decorators.toReversed())
    async bill() {
      return work();
    }
  }
  return { Billing, work };
}

describe.each([
  ['@Cron above', () => [nightly(), OncePerTick()]],
  ['@Cron below', () => [OncePerTick(), nightly()]],
  ['@Interval above', () => [Interval(DAY), OncePerTick()]],
  ['@Interval below', () => [OncePerTick(), Interval(DAY)]],
])('with %s', (_, decorators) => {
  it('runs each tick on the first replica that is called for it, however late the others are', async () => {
    const { Billing } = jobUnder(...decorators());
    const [a, b] = [await service(Billing), await service(Billing)];
    const calls = [
      [a, 0],
      [b, 5000],
      [b, DAY],
      [a, DAY + 3_600_000],
    ] as const;
    const results = [];
    for (const [replica, delay] of calls) {
      setClock(NIGHT + delay);
      results.push(await replica.bill());
    }
    expect(results).toEqual(['ran', undefined, 'ran', undefined]);
    for (const key of await redis.keys()) expect(await redis.admin.pttl(key)).toBeGreaterThan(0);
  });

  it('works in the test double', async () => {
    const billing = new (jobUnder(...decorators()).Billing)();
    const fake = attachFakeRedisson(billing);
    setClock(NIGHT);
    expect([await billing.bill(), await billing.bill()]).toEqual(['ran', undefined]);
    fake.reset();
    const next = new (jobUnder(...decorators()).Billing)();
    attachFakeRedisson(next, fake);
    expect(await next.bill()).toBe('ran');
  });
});

it('ignores the extra call that the scheduler makes at the end of summer time', async () => {
  const { Billing, work } = jobUnder(nightly({ timeZone: 'Europe/Berlin' }), OncePerTick());
  const billing = await service(Billing);
  const runs = [];
  for (const time of ['10-30T01:00', '10-31T01:00', '10-31T02:00']) {
    setClock(Date.parse(`2027-${time}Z`));
    await billing.bill();
    runs.push(work.mock.calls.length);
  }
  expect(runs).toEqual([1, 1, 2]);
});

describe('a replica that starts just after a tick, which the old replica did not live to see', () => {
  async function deploy(decorator: MethodDecorator, scheduler = ScheduleModule.forRoot()) {
    const old = jobUnder(nightly(), OncePerTick());
    setClock(NIGHT - 60_000);
    const app = await start({ imports: [ScheduleModule.forRoot()], providers: [old.Billing] });
    await until(async () => (await redis.keys()).length > 0);
    await app.close();
    const { Billing, work } = jobUnder(decorator, OncePerTick());
    setClock(NIGHT + 4000);
    await start({ imports: [scheduler], providers: [Billing] });
    return work;
  }

  it('runs it', async () => {
    const work = await deploy(nightly());
    await until(() => work.mock.calls.length > 0);
    expect(work).toHaveBeenCalledTimes(1);
  });

  it.each([
    ['the job is disabled', () => deploy(nightly({ disabled: true }))],
    ['it runs no cron jobs', () => deploy(nightly(), ScheduleModule.forRoot({ cronJobs: false }))],
  ])('leaves it to another if %s', async (_, deployIdle) => {
    const idle = await deployIdle();
    const { Billing, work } = jobUnder(nightly(), OncePerTick());
    await start({ imports: [ScheduleModule.forRoot()], providers: [Billing] });
    await until(() => work.mock.calls.length + idle.mock.calls.length > 0);
    expect(idle).not.toHaveBeenCalled();
  });
});

it('leaves an unnamed interval to others under `intervals: false`, though the app has one of its own', async () => {
  async function replica(intervals: boolean) {
    const { Billing, work } = jobUnder(Interval(DAY), OncePerTick());
    const app = await start({ imports: [ScheduleModule.forRoot({ intervals })], providers: [Billing] });
    app.get(SchedulerRegistry).addInterval(
      'own',
      setInterval(() => {}, DAY),
    );
    return work;
  }
  setClock(NIGHT - DAY / 2);
  await replica(true);
  await until(async () => (await redis.keys()).length > 0);
  setClock(NIGHT);
  const [idle, active] = [await replica(false), await replica(true)];
  await until(() => idle.mock.calls.length + active.mock.calls.length > 0);
  expect(idle).not.toHaveBeenCalled();
});

describe('one class provided for two regions', () => {
  function regionsUnder(decorator: MethodDecorator) {
    const runs = new Set<string>();
    class Billing {
      constructor(readonly region: string) {}

      @Interval(50)
      @applyDecorators(decorator)
      async bill() {
        runs.add(this.region);
      }
    }
    const providers = ['eu', 'us'].map((region) => ({ provide: region, useValue: new Billing(region) }));
    return { runs, starting: start({ imports: [ScheduleModule.forRoot()], providers }) };
  }

  it.each([undefined, 'billing #1'])('stops the start under the one name %s, naming both', async (name) => {
    await expect(regionsUnder(OncePerTick(name)).starting).rejects.toThrow(
      /Billing.bill \(provider eu in \w+\) and Billing.bill \(provider us in \w+\) have the same name/,
    );
  });

  it.each([
    ['a name each', OncePerTick('billing:#{this.region}')],
    ['@OnOneInstance', OnOneInstance()],
  ])('runs both with %s', async (_, decorator) => {
    const { runs, starting } = regionsUnder(decorator);
    await starting;
    await until(() => runs.size === 2);
    expect([...runs].sort()).toEqual(['eu', 'us']);
  });
});

it('stops the start for two classes that give one name, but not for an alias', async () => {
  const [one, other] = [1, 2].map(() => jobUnder(nightly(), OncePerTick('nightly')).Billing);
  await start({ providers: [one, { provide: 'alias', useExisting: one }] });
  await expect(start({ providers: [one, other] })).rejects.toMatchObject({
    detail: expect.stringContaining('The name is "nightly"'),
  });
});

it('does not make up for the time that a job was stopped', async () => {
  const { Billing, work } = jobUnder(Interval('job', 50), OncePerTick());
  const module = await Test.createTestingModule({
    imports: [RedissonTestingModule, ScheduleModule.forRoot()],
    providers: [Billing],
  }).compile();
  const app = await track(module).init();
  await until(() => work.mock.calls.length > 10);
  app.get(SchedulerRegistry).deleteInterval('job');
  const stoppedAt = performance.now();
  await until(() => performance.now() > stoppedAt + 1000);
  // Its timer is later than the one that notices the stop.
  await new Promise((resolve) => setTimeout(() => setImmediate(resolve), 5));
  work.mockClear();
  await app.get(Billing).bill();
  expect(work).toHaveBeenCalledTimes(1);
});

it.each([[[]], [[Timeout(DAY)]]])(
  'fails the start of an app whose method has no schedule',
  async (others) => {
    const { Billing } = jobUnder(...others, OncePerTick());
    await expect(service(Billing)).rejects.toThrow(/@OncePerTick on Billing.bill finds no schedule/);
  },
);

it('refuses bad options when the class is defined', () => {
  expect(() => jobUnder(OncePerTick({ overlap: true, waitTime: 0 }))).toThrow(/leave out waitTime/);
  expect(() => jobUnder(OncePerTick({ reRun: true } as never))).toThrow(/no option "reRun"/);
  expect(() => jobUnder(OncePerTick(''))).toThrow(/name must be a non-empty string/);
});

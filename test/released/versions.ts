import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect } from '@jest/globals';
import { atRest, listenedTo } from '../support/at-rest.js';
import { spawnWorker, type Worker } from '../support/spawn.js';
import { until } from '../support/until.js';
import type { useRedis } from '../support/use-redis.js';
import type { Kind } from './jobs.js';

export interface Taken {
  id: number;
  token?: number;
}

export const LOCKS = ['lock', 'fair', 'fenced', 'multi', 'write', 'read'] as const;
export const PATIENTLY = { waitTime: '1m' };

/** Each pair of kinds that cannot be held together. */
export const RIVALS: [Kind, Kind][] = [
  ...LOCKS.flatMap((first) => LOCKS.map((second): [Kind, Kind] => [first, second])).filter(
    (pair) => !pair.every((kind) => kind === 'read'),
  ),
  ['permit', 'permit'],
];

/** A prefix and braces each change how keys and channels are named. */
const NAMINGS = [
  { title: 'plain names', keyPrefix: '', shape: (id: string) => `order:${id}` },
  { title: 'a prefix and braces', keyPrefix: 'shop:', shape: (id: string) => `{é ${id}}:order` },
];

/** Each version's jobs, and the folder from which it must have loaded the library. */
const VERSIONS = {
  '0.1.0': { jobs: 'released/first-release.jobs.js', folder: 'first-release' },
  '0.2.0': { jobs: 'released/released.jobs.js', folder: 'nestjs-redisson' },
  current: { jobs: 'released/jobs.js', folder: undefined },
};
type Version = keyof typeof VERSIONS;
type Way = [a: Version, b: Version];

export const BOTH_WAYS: Way[] = [
  ['0.2.0', 'current'],
  ['current', '0.2.0'],
];

/** Two processes on one Redis: `a` runs one version and `b` the other. */
export interface Versions {
  readonly a: Worker;
  readonly b: Worker;
  readonly keyPrefix: string;
  /** A name that nothing has used. */
  name(): string;
  /** Resolves once the worker's call has been refused and can only be waiting for news. */
  asleep: <T>(worker: Worker, name: string, call: Promise<T>) => Promise<{ woken(): Promise<T> }>;
}

/** Declares the tests once for each naming and each direction. Without `polling`, only a message ends a wait. */
export function eachWay(
  redis: ReturnType<typeof useRedis>,
  { polling, ways = BOTH_WAYS }: { polling: boolean; ways?: Way[] },
  declare: (versions: Versions) => void,
): void {
  describe.each(NAMINGS)('with $title', ({ keyPrefix, shape }) => {
    const workers: Record<string, Worker> = {};

    beforeAll(async () => {
      const start = async (version: Version) => {
        const { jobs, folder } = VERSIONS[version];
        const worker = (workers[version] = await spawnWorker(jobs, { ...redis.options, keyPrefix }));
        const origin = await worker.run<string>('origin');
        expect(/\/released\/package\/node_modules\/([^/]+)/.exec(origin)?.[1]).toBe(folder);
        if (!polling) await worker.run('stopPolling');
      };
      await Promise.all([...new Set(ways.flat())].map(start));
    });

    afterAll(() => Promise.all(Object.values(workers).map((worker) => worker.kill())));

    async function asleep<T>(worker: Worker, name: string, call: Promise<T>) {
      let ended = false;
      const end = () => (ended = true);
      call.then(end, end);
      await listenedTo(redis.topology, /[\da-f]{8}/.exec(name)![0]);
      // A new waiter's attempt first blocks in Redis, and then runs whether or not anything has woken it.
      await until(async () => {
        await atRest(redis.topology, () => worker.run('ping'));
        const masters = await redis.topology.masters();
        const clients = await Promise.all(masters.map(({ admin }) => admin.info('clients')));
        return clients.every((info) => info.includes('blocked_clients:0'));
      });
      await atRest(redis.topology, () => worker.run('ping'));
      expect({ ended }).toEqual({ ended: false });
      return { woken: () => until(() => ended, { what: `the waiter for ${name} to wake` }).then(() => call) };
    }

    describe.each(ways)('a is %s and b is %s', (a, b) => {
      declare({
        get a() {
          return workers[a]!;
        },
        get b() {
          return workers[b]!;
        },
        keyPrefix,
        name: () => shape(randomUUID().slice(0, 8)),
        asleep,
      });
    });
  });
}

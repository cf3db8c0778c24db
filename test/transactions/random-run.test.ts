import { expect, test } from '@jest/globals';
import { randomRun } from './random-run.js';
import { useServers } from './use-servers.js';

const servers = useServers();
const plans = Number(process.env.TEST_PLANS || 300);
const run = { seed: process.env.TEST_SEED || '1', plans, kills: Math.ceil(plans / 150) };
const TIMEOUT = 120_000 + plans * 300;

test(
  `random nested transactions, rollbacks and kills lose no update and serve nothing stale (seed ${run.seed})`,
  async () => {
    const { done, ...faults } = await randomRun(servers, { ...run, follow: true });
    expect(faults).toEqual({ lostUpdates: 0, staleReads: 0, dirtyReads: 0, errors: [] });
    expect(done.kills).toBe(run.kills);
    for (const count of [done.increments, done.prices, done.reads]) expect(count).toBeGreaterThan(plans / 4);
  },
  TIMEOUT,
);

test(
  'the same run without the adapters does both',
  async () => {
    const { lostUpdates, staleReads, dirtyReads } = await randomRun(servers, { ...run, follow: false });
    expect(lostUpdates).toBeGreaterThan(0);
    expect(staleReads).toBeGreaterThan(0);
    expect(dirtyReads).toBeGreaterThan(0);
  },
  TIMEOUT,
);

import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import type { Browser, Route } from 'playwright-core';
import { type RedisServer, startRedis } from '../../tools/redis-server.js';
import { Shop, START_TIMEOUT } from '../sample/shop.js';
import { deferred, until } from '../support/until.js';
import { launchChromium, Tab } from './chromium.js';
import { type Run, RUNS } from './runs.js';

/** One pause is shorter than the client's `commandTimeout` of 5 s, and one is longer. */
const [SHORT_PAUSE_MS, LONG_PAUSE_MS] = [4_000, 7_000];
const SIDE_BY_SIDE = 7;

let server: RedisServer;
let shop: Shop;
let browser: Browser;
let tab: Tab;
const tabs: Tab[] = [];

beforeAll(async () => {
  browser = await launchChromium();
  server = await startRedis();
  shop = new Shop(server.url);
  await shop.printed();
  tab = await openTab(0);
}, START_TIMEOUT);

afterAll(async () => {
  try {
    await Promise.all(tabs.map((one) => one.close()));
  } finally {
    await browser?.close();
    await shop?.dispose();
    await server?.stop();
  }
});

async function openTab(index: number) {
  return (tabs[index] ??= await Tab.open(browser, shop.replicas[index % 2]!.url));
}

async function whilePaused(pid: number, work: () => Promise<unknown>) {
  process.kill(pid, 'SIGSTOP');
  try {
    await work();
  } finally {
    process.kill(pid, 'SIGCONT');
  }
}

async function recovered() {
  for (const replica of [0, 1])
    await until(async () => (await shop.call(replica, 'POST /demo/actors/ready')).status === 201);
  await tab.page.locator('#offline').waitFor({ state: 'hidden' });
}

async function outcomeIn(one: Tab) {
  await one.page.locator('#outcome', { hasNotText: 'Running' }).waitFor();
  return one.text('#outcome');
}

/** Each run makes a product of its own as it begins. */
const lastProduct = () =>
  shop.query<{ id: number; price: number }>('SELECT id, price FROM products ORDER BY id DESC LIMIT 1')[0]!;

/** Holds back the request that `press` causes, and returns a function that sends it. */
async function holdRequest({ page }: Tab, path: string, press: () => Promise<void>) {
  const held = deferred<Route>();
  await page.route(`**${path}`, held.resolve);
  await press();
  const route = await held.promise;
  return async () => {
    await route.continue();
    await page.unroute(`**${path}`);
  };
}

/**
 * Starts the runs together, each in a tab of its own, and pauses Redis once they are under way.
 * Returns those that the pause missed, because they were over or had no actor yet.
 */
async function pauseInside(runs: Run[], pauseMs: number, isUnderWay: (firstProduct: number) => unknown) {
  const sends: (() => Promise<void>)[] = [];
  for (const [i, [group, name]] of runs.entries()) {
    const one = await openTab(i);
    sends.push(await holdRequest(one, '/demo/scenarios', () => one.pick(group, name)));
  }
  const firstProduct = lastProduct().id + 1;
  const sent = Promise.all(sends.map((send) => send()));
  await until(() => isUnderWay(firstProduct), { timeout: 60_000 });
  await whilePaused(server.pid, () => sleep(pauseMs));
  await sent;

  const missed: Run[] = [];
  for (const [i, run] of runs.entries()) {
    const outcome = await outcomeIn(tabs[i]!);
    const allowed = new RegExp(`^(${run[2]}|Interrupted\\s+Redis did not answer)`);
    expect([run, outcome]).toEqual([run, expect.stringMatching(allowed)]);
    if (!outcome.startsWith('Interrupted') || (await tabs[i]!.page.locator('.lane').count()) === 0)
      missed.push(run);
  }
  await recovered();
  return missed;
}

async function hasWaiter(product: number) {
  const { locks } = (await shop.call(0, 'GET /demo/status')).body;
  return locks.some(({ name, waiters }) => name === `product:${product}` && waiters.length > 0);
}

/** The last of the runs has made its product, and a call like the one that precedes its first actor is over. */
async function haveBegun(firstProduct: number, count: number) {
  return lastProduct().id >= firstProduct + count - 1 && shop.call(0, 'POST /demo/actors/ready');
}

const runsOf = (group: string) => RUNS.filter((run) => run[0] === group);

async function expectUsualVerdict([group, name, verdict]: Run) {
  await tab.pick(group, name);
  expect(await outcomeIn(tab)).toMatch(new RegExp(`^${verdict}`));
}

test('Redis is paused and resumed inside every scenario, and no pattern is blamed', async () => {
  // These have a moment at which a pause changes the outcome: the wait for the lock, and for the expiry.
  const [killed, expiry] = [runsOf('Killed holder'), runsOf('Expiry only')];
  for (const [i, run] of killed.entries()) {
    const pauseMs = i === 0 ? SHORT_PAUSE_MS : LONG_PAUSE_MS;
    expect(await pauseInside([run], pauseMs, hasWaiter)).toEqual([]);
  }
  const isWritten = (first: number) => lastProduct().id === first && lastProduct().price === 20;
  expect(await pauseInside(expiry, SHORT_PAUSE_MS, isWritten)).toEqual([]);

  // The others run side by side. One that a pause misses joins a later round.
  const queue = RUNS.filter((run) => !killed.includes(run) && !expiry.includes(run)) as Run[];
  for (let round = 0; queue.length > 0; round++) {
    expect({ queue, isLate: round > 15 }).toMatchObject({ isLate: false });
    const runs = queue.splice(0, SIDE_BY_SIDE);
    const pauseMs = round % 2 ? SHORT_PAUSE_MS : LONG_PAUSE_MS;
    queue.push(...(await pauseInside(runs, pauseMs, (first) => haveBegun(first, runs.length))));
  }

  await Promise.all(tabs.splice(1).map((one) => one.close()));
  for (const run of [...runsOf('Stampede'), ...runsOf('Cache in memory'), killed[1]!])
    await expectUsualVerdict(run);
}, 400_000);

test('with Redis paused the page names the cause, and a press is unknown until Redis is back', async () => {
  const other = await openTab(1);
  const isUnknown = (one: Tab, card: string) => one.shows(`${card} .notice`, 'The outcome is unknown');
  async function isKnown(one: Tab, card: string, text: string) {
    await one.shows(`${card} output`, text);
    await one.page.locator(`${card} .notice:empty`).waitFor({ state: 'attached' });
  }

  const open = await holdRequest(tab, '/school-gate/open', () => tab.click('Open the gate'));
  const ask = await holdRequest(other, '/shipping-quote', () => other.click('Ask for a quote'));
  await whilePaused(server.pid, async () => {
    await Promise.all([open(), ask()]);
    await tab.pick('Invalidation', 'No lock');
    await Promise.all([isUnknown(tab, '#school-gate'), isUnknown(other, '#shipping')]);
    await tab.shows('#offline', 'Redis does not answer');
    await tab.shows('#outcome', 'Redis did not answer');
    await tab.page.waitForResponse('**/demo/state');
    expect(await tab.text('#school-gate .notice')).toContain('unknown');
    expect(await tab.text('body')).not.toMatch(/Internal server error|npm start|press failed/);
  });
  await isKnown(tab, '#school-gate', 'waits for 5 classes');
  await isKnown(other, '#shipping', 'calls left');
  await recovered();

  const leave = await holdRequest(tab, '/school-gate/leave', () => tab.click('A class leaves'));
  await whilePaused(server.pid, async () => {
    await leave();
    await isUnknown(tab, '#school-gate');
  });
  await isKnown(tab, '#school-gate', 'waits for 4 classes');
  await recovered();

  for (let i = 0; i < 4; i++) await tab.click('A class leaves');
  await tab.shows('#school-gate output', 'The gate is locked');
  await expectUsualVerdict(runsOf('Invalidation')[0]!);
}, 120_000);

test('with a replica paused, its page and the other one say so, and both carry on', async () => {
  const other = await openTab(1);
  const enter = await holdRequest(tab, '/car-park/enter', () => tab.click('A car enters'));
  await whilePaused(shop.replicas[0]!.pid, async () => {
    await Promise.all([enter(), other.pick('Double write', '@Locked')]);
    await tab.shows('#offline', 'This replica does not answer');
    await tab.shows('#car-park .notice', 'The outcome is unknown');
    expect(await outcomeIn(other)).toMatch(/^Interrupted\s+Replica A did not answer/);
  });
  await recovered();
  await tab.page.locator('#car-park .notice:empty').waitFor({ state: 'attached' });
  await expectUsualVerdict(runsOf('Double write')[1]!);
}, 120_000);

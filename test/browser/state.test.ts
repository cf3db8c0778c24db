import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from '@jest/globals';
import type { Browser } from 'playwright-core';
import { Shop, START_TIMEOUT } from '../sample/shop.js';
import { until } from '../support/until.js';
import { launchChromium, Tab } from './chromium.js';
import { RUNS } from './runs.js';

let shop: Shop;
let browser: Browser;
let tab: Tab;
let others: Tab[];

beforeAll(async () => {
  browser = await launchChromium();
  shop = new Shop();
  await shop.printed();
}, START_TIMEOUT);

afterAll(async () => {
  await browser?.close();
  await shop?.dispose();
});

beforeEach(async () => {
  others = [];
  tab = await Tab.open(browser, shop.replicas[0]!.url);
});

afterEach(() => Promise.all([tab, ...others].map((one) => one.close())));

async function openOnReplicaB() {
  others.push(await Tab.open(browser, shop.replicas[1]!.url));
  return others.at(-1)!;
}

async function letAllClassesLeave(through: Tab) {
  for (let i = 0; i < 5; i++) await through.click('A class leaves');
  await through.shows('#school-gate output', 'The gate is locked');
}

const jobs = () => shop.query<{ id: number; status: string }>('SELECT id, status FROM jobs');

test('a reload keeps the scenario, and the gate is still locked when the last class has left', async () => {
  await tab.pick('Stampede', '@Cached');
  await tab.click('Open the gate');
  await tab.shows('#school-gate output', 'waits for 5 classes');
  await tab.page.reload();
  await tab.shows('#school-gate output', 'waits for 5 classes');
  await tab.shows('.verdict', 'One load');
  await letAllClassesLeave(tab);
  expect(await tab.page.locator('#school-gate .taken').count()).toBe(0);
});

test('two tabs on two replicas say the same of the gate and the car park', async () => {
  const other = await openOnReplicaB();
  await tab.shows('#school-gate output', 'The gate is locked');
  await other.click('Open the gate');
  await tab.shows('#school-gate output', 'The gate is open');
  expect(await tab.text('#school-gate')).not.toContain('locked');
  await letAllClassesLeave(tab);
  await other.shows('#school-gate output', 'The gate is locked');

  for (let i = 0; i < 3; i++) await other.click('A car enters');
  await tab.shows('#car-park output', 'The car park is full');
  await tab.click('A car enters');
  await tab.shows('#car-park .notice', 'turned away');
  // The refusal goes when the state changes, so the page must first have seen the state that caused it.
  for (let i = 0; i < 2; i++) await tab.page.waitForResponse('**/demo/state');
  await other.click('A car leaves');
  await tab.shows('#car-park output', '1 of 3 spaces free');
  expect(await tab.text('#car-park')).not.toMatch(/full|turned away/);
});

test('two sales at once each name their mode', async () => {
  const before = jobs().length;
  await tab.click('Sell with @Locked');
  await tab.click('Sell with no lock');
  await until(() => jobs().filter(({ status }) => status === 'done').length === before + 2);
  await tab.page.locator('#flash-sale [aria-disabled=false]').nth(1).waitFor();
  expect(await tab.text('#unguarded-result')).toMatch(/^With no lock\. Sold \d+ of 50: oversold/);
  expect(await tab.text('#locked-result')).toBe('With @Locked. Sold 50 of 50: none oversold.');
});

test('presses during a count start no other, after a reload either', async () => {
  const before = jobs().length;
  const pressTenTimes = "for (let i = 0; i < 10; i++) document.querySelector('#count-shelf').click()";
  await tab.page.locator('#count-shelf[aria-disabled=false]').waitFor();
  await tab.page.evaluate(pressTenTimes);
  await tab.shows('#locks output', 'Counting “teapots”');
  await tab.page.reload();
  await tab.shows('#locks output', 'teapots');
  // On a slow machine the count may be over by now, and a press would rightly start the next.
  await tab.page.evaluate(
    `if (document.querySelector('#locks output').textContent.startsWith('Counting')) ${pressTenTimes}`,
  );
  await tab.shows('#locks output', 'Both replicas counted “teapots”');
  expect(jobs()).toHaveLength(before + 1);
});

test('a scenario that finishes leaves the focus in the field', async () => {
  await tab.pick('Expiry only', 'TTL');
  await tab.page.locator('#shelf').fill('ja');
  await tab.shows('.verdict', 'Healed');
  await tab.page.keyboard.type('rs');
  expect(await tab.page.locator('#shelf').inputValue()).toBe('jars');
});

test('a scenario that is overtaken never shows its result', async () => {
  await tab.pick('Expiry only', 'TTL');
  await tab.pick('Frozen holder', 'Fenced lock');
  await tab.page.locator('.verdict').waitFor();
  expect(await tab.text('.verdict b')).toBe('Fenced off');
});

test('switching quickly between the two killed holders runs the last one', async () => {
  for (let i = 0; i < 4; i++) {
    for (const name of ['Lease alone', 'crashTimeout']) {
      const sent = tab.page.waitForRequest('**/demo/scenarios');
      await tab.pick('Killed holder', name);
      await sent;
    }
  }
  await tab.page.locator('#outcome', { hasNotText: 'Running' }).waitFor();
  expect(await tab.text('#outcome')).toMatch(/^Recovered/);
});

test('the address’s hash picks the scenario, and the link to the other replica keeps it', async () => {
  await tab.page.evaluate("location.hash = 'cached-stampede'");
  await tab.shows('.verdict', 'One load');
  await tab.page.goBack();
  await tab.shows('.verdict', 'Stale');

  await tab.pick('Webhook sent twice', '@Once');
  await tab.page.getByRole('link', { name: 'Replica B' }).click();
  await tab.shows('nav [aria-current=true]', 'Replica B');
  await tab.shows('.verdict', 'Shipped once');
  expect(tab.page.url()).toBe(`${shop.replicas[1]!.url}/#webhook-once`);
});

test('when the first request for the scenarios fails, the page says so and asks again', async () => {
  await tab.page.route('**/demo/scenarios', (route) => route.abort());
  await tab.page.reload();
  await tab.shows('#outcome', 'The scenarios could not be loaded');
  await tab.page.unroute('**/demo/scenarios');
  await tab.shows('.verdict', 'Stale');
  expect(await tab.page.locator('#picker button').count()).toBe(RUNS.length);
});

test('a quote shows its price, and a refused one says when to retry', async () => {
  await tab.shows('#shipping output', '5 of 5');
  await tab.page.evaluate("for (let i = 0; i < 6; i++) document.querySelector('#ask-quote').click()");
  await tab.shows('#shipping .notice', /Retry in \d+ s/);
  await tab.shows('#shipping output', '0 of 5');
  await tab.shows('#shipping output', '5 of 5');
  expect(await tab.text('#shipping .notice')).toBe('');
  await tab.click('Ask for a quote');
  await tab.shows('#shipping output', '4 of 5');
  await tab.shows('#quote', 'Shipping costs $4.');
});

// Last, because it ends the shop.
test('once the shop has stopped, the page asks whether it is running', async () => {
  await shop.dispose();
  await tab.shows('#offline', 'npm start');
  expect(await tab.text('#offline')).not.toContain('Redis');
});

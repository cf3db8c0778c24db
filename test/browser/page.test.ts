import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import type { Browser, Page } from 'playwright-core';
import { Shop, START_TIMEOUT } from '../sample/shop.js';
import { launchChromium, Tab } from './chromium.js';

/** Group, button, verdict and decisive step. */
const RUNS = [
  ['Double write', 'No lock', 'Stale', 'cache set $20'],
  ['Double write', '@Locked', 'Consistent', 'waits for lock'],
  ['Double write', '@CachePut', 'Consistent', 'waits for its turn to write'],
  ['Invalidation', 'No lock', 'Stale', 'cache set $10'],
  ['Invalidation', 'Read/write lock', 'Consistent', 'waits for lock'],
  ['Invalidation', '@CacheEvict', 'Consistent', 'cache refuses $10'],
  ['Expiry only', 'TTL', 'Healed', 'cache hit'],
  ['Stampede', 'No protection', 'Stampede', 'DB read $10 ×100'],
  ['Stampede', '@Cached', 'One load', 'DB read $10'],
  ['Eviction in a transaction', '@CacheEvict alone', 'Stale', 'cache set $10'],
  ['Eviction in a transaction', 'unitOfWork', 'Consistent', 'cache refuses $10'],
  ['Cached list', 'Evict by key', 'Stale', 'cache evicts the key'],
  ['Cached list', 'Evict by tag', 'Consistent', 'cache hides the tag'],
  ['Cache in memory', 'A plain Map', 'Stale', 'cache evicts its own copy'],
  ['Cache in memory', 'Near cache', 'Consistent', 'cache hides the key'],
  ['Lock in a transaction', '@Locked alone', 'Oversold', 'releases lock'],
  ['Lock in a transaction', 'unitOfWork', 'Sold once', 'releases lock'],
  ['Frozen holder', 'Lease alone', 'Overwritten', 'DB write $20'],
  ['Frozen holder', 'Fenced lock', 'Fenced off', 'DB refuses $20'],
  ['Killed holder', 'Lease alone', 'Stuck', 'is killed'],
  ['Killed holder', 'crashTimeout', 'Recovered', 'takes exclusive lock'],
  ['Webhook sent twice', 'No guard', 'Shipped twice', 'DB write: order'],
  ['Webhook sent twice', '@Once', 'Shipped once', 'returns order'],
] as const;

let shop: Shop;
let browser: Browser;
let page: Page;
let tab: Tab;

beforeAll(async () => {
  browser = await launchChromium();
  shop = new Shop();
  await shop.printed();
}, START_TIMEOUT);

afterAll(async () => {
  await browser?.close();
  await shop?.dispose();
});

const click = (name: string) => tab.click(name);
const shown = (selector: string, text: string | RegExp) => tab.shows(selector, text);
const scrollsSideways = () => page.evaluate('document.documentElement.scrollWidth > innerWidth');

async function pick(group: string, name: string) {
  await tab.pick(group, name);
  await page.locator('.verdict').waitFor();
  return page.locator('#outcome b').allTextContents();
}

describe.each([
  ['laptop', { width: 1280, height: 800 }],
  ['phone', { width: 360, height: 740 }],
])('on a %s', (device, viewport) => {
  /** Set SCREENSHOTS to a folder to keep them. */
  async function screenshot(name: string) {
    const folder = process.env.SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${device} ${name}.png`), fullPage: true });
  }

  beforeEach(async () => {
    tab = await Tab.open(browser, shop.replicas[0]!.url, viewport);
    page = tab.page;
  });

  afterEach(() => tab.close());

  test('the wrong way and the right one are a press apart, each with its figures and its code', async () => {
    expect(await pick('Double write', 'No lock')).toEqual(['Stale', '$30', '$20']);
    await page.getByRole('button', { name: '@CachePut' }).last().click();
    await shown('.verdict', 'Consistent');
    expect(await page.locator('#outcome b').allTextContents()).toEqual(['Consistent', '$30', '$30']);
    expect(await page.locator('.lane').count()).toBe(3);
    expect((await page.locator('#outcome').boundingBox())!.y).toBeLessThan(viewport.height / 2);
    await page.locator('summary').click();
    expect(await tab.text('#source')).toContain('@CachePut(');
    expect(await scrollsSideways()).toBe(false);
  });

  test('each verdict names the one step that stands out', async () => {
    expect(await page.locator('#picker button').count()).toBe(RUNS.length);
    for (const [group, name, verdict, step] of RUNS) {
      expect([group, name, (await pick(group, name))[0]]).toEqual([group, name, verdict]);
      expect(await tab.text('.decisive')).toContain(step);
      expect(await tab.text('.why')).toContain(step);
      const colours: string[] = await page.evaluate(
        "[...document.querySelectorAll('.step')].map((step) => getComputedStyle(step).backgroundColor)",
      );
      const own = await page.evaluate(
        "getComputedStyle(document.querySelector('.decisive')).backgroundColor",
      );
      expect(colours.filter((colour) => colour === own)).toHaveLength(1);
      expect(await scrollsSideways()).toBe(false);
      await screenshot(`${group} ${name}`.replace('/', '-'));
    }
  }, 180_000);

  test('the flash sale, the car park and the school gate run', async () => {
    await click('Sell with no lock');
    await shown('#flash-sale output', /oversold by \d+/);
    await click('Sell with @Locked');
    await shown('#flash-sale output', 'Sold 50 of 50');

    for (const free of [2, 1, 0]) {
      await click('A car enters');
      await shown('#car-park output', `${free} of 3`);
    }
    await click('A car enters');
    await shown('#car-park output', 'full');

    await click('Open the gate');
    await page.locator('#school-gate .taken').nth(4).waitFor();
    await screenshot('shop');
    for (let i = 0; i < 5; i++) await click('A class leaves');
    await shown('#school-gate output', 'The gate is locked');

    for (const free of [1, 2, 3]) {
      await click('A car leaves');
      await shown('#car-park output', `${free} of 3`);
    }
    expect(await page.locator('#offline').isVisible()).toBe(false);
  });

  test('holders, waiters and the leader are live, and a name stays text', async () => {
    const shelf = '<img src=x onerror=alert(1)><i>jars</i>';
    await page.locator('#shelf').fill(shelf);
    await click('Count shelf');
    await shown('#locks tr', /jars<\/i>write(AB|BA)$/);
    expect(await scrollsSideways()).toBe(false);
    await screenshot('locks');
    await shown('#locks output', `counted “${shelf}”`);
    expect(await page.locator('img, i').count()).toBe(0);

    const leader = await page
      .locator('#locks tr', { hasText: 'shop-leader' })
      .locator('td')
      .nth(2)
      .innerText();
    expect(await page.locator('nav a', { hasText: 'leader' }).allInnerTexts()).toEqual([
      `Replica ${leader} leader`,
    ]);
  });
});

import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import type { Browser, Page } from 'playwright-core';
import { Shop, START_TIMEOUT } from '../sample/shop.js';
import { launchChromium, Tab } from './chromium.js';
import { RUNS } from './runs.js';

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

const LAPTOP = { width: 1280, height: 800 };

describe('the code and the words', () => {
  beforeEach(async () => {
    tab = await Tab.open(browser, shop.replicas[0]!.url, LAPTOP);
    page = tab.page;
  });

  afterEach(() => tab.close());

  test('the code is open beside the timeline', async () => {
    const timeline = (await page.locator('#timeline').boundingBox())!;
    const source = (await page.locator('#source').boundingBox())!;
    expect(source.x).toBeGreaterThan(timeline.x + timeline.width);
    expect(source.y).toBeLessThan(LAPTOP.height / 2);
  });

  test('each scenario has marked lines, and the wrong way has none of a right way’s', async () => {
    // The code does not wait for the run.
    await page.route('**/demo/scenarios', (route) => route.abort());
    const wrongWays = new Map<string, string>();
    for (const [group, name] of RUNS) {
      await tab.pick(group, name);
      await shown('#scenario h2', `${group} ${name}`);
      const marked = await tab.markedLines();
      expect([group, name, marked]).not.toEqual([group, name, []]);
      const isWrong = (await page.locator('#picker .wrong[aria-pressed=true]').count()) > 0;
      const wrongCode = wrongWays.get(group) ?? '';
      expect(marked.filter((line) => wrongCode.includes(line))).toEqual([]);
      if (isWrong) wrongWays.set(group, await tab.text('#source'));
    }
  });

  test('the fenced lock shows the UPDATE that both stores the token and checks it', async () => {
    await tab.pick('Frozen holder', 'Fenced lock');
    expect(await tab.markedLines()).toEqual(
      expect.arrayContaining([
        '.set({ price, fencing_token: token })',
        ".where('fencing_token', '<=', token)",
      ]),
    );
  });

  test('the code of the stampede says why 200 loads become one, and speaks of no other race', async () => {
    await tab.pick('Stampede', 'No protection');
    expect(await tab.text('#source')).toContain('every reader misses');
    expect(await tab.text('#source')).not.toMatch(/write|setPrice/i);
    await tab.pick('Stampede', '@Cached');
    expect(await tab.text('#source')).toContain('200 misses make one load');
    expect(await tab.text('#source')).not.toMatch(/write|setPrice/i);
  });

  test('the verdict on @CacheEvict accounts for the reader that returns the old price', async () => {
    await pick('Invalidation', '@CacheEvict');
    expect(await tab.text('#timeline')).toContain('returns $10');
    expect(await tab.text('.verdict')).toContain(
      'Every read that began after the commit got the new price. Reader 1 began before the commit, and got the old one.',
    );
  });
});

describe.each([
  ['laptop', LAPTOP],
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
    expect(await tab.markedLines()).toEqual(["@Cached('#{0}', PRODUCTS)", "@CachePut('#{0}', PRODUCTS)"]);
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

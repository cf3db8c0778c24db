import { execFileSync } from 'node:child_process';
import { type Browser, chromium, type Page } from 'playwright-core';

function findChromium() {
  if (process.env.CHROMIUM) return process.env.CHROMIUM;
  const search = 'command -v chromium || command -v chromium-browser || command -v google-chrome || true';
  const path = execFileSync('sh', ['-c', search], { encoding: 'utf8' }).trim();
  if (!path) throw new Error('Chromium is not on PATH. Install it, or set CHROMIUM to its path.');
  return path;
}

export const launchChromium = (): Promise<Browser> =>
  chromium.launch({ executablePath: findChromium(), args: ['--disable-gpu', '--disable-quic'] });

/** The sample's page in one tab. */
export class Tab {
  private readonly problems: string[] = [];

  private constructor(readonly page: Page) {
    page.on('pageerror', (error) => this.problems.push(error.message));
  }

  static async open(browser: Browser, url: string, viewport = { width: 1280, height: 800 }) {
    const tab = new Tab(await browser.newPage({ viewport }));
    await tab.page.goto(url);
    await tab.page.locator('.verdict').waitFor();
    return tab;
  }

  click(name: string) {
    return this.page.getByRole('button', { name }).click();
  }

  pick(group: string, name: string) {
    return this.page.getByRole('group', { name: group, exact: true }).getByRole('button', { name }).click();
  }

  shows(selector: string, hasText: string | RegExp) {
    return this.page.locator(selector, { hasText }).first().waitFor();
  }

  text(selector: string) {
    return this.page.locator(selector).innerText();
  }

  async markedLines() {
    return (await this.page.locator('#source mark').allTextContents()).map((line) => line.trim());
  }

  async close() {
    await this.page.close();
    if (this.problems.length > 0) throw new Error(`The page threw: ${this.problems.join('; ')}`);
  }
}

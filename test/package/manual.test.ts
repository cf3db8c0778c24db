import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, it } from '@jest/globals';
import { type PostgresServer, startPostgres } from '../../tools/postgres-server.js';
import { freePort, HOST } from '../../tools/server-process.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { APPS, INSTALL_TIMEOUT, installAndCompile, pack, run } from './apps.js';

/** The versions of what getting-started.md installs, beside each Nest. */
const VERSIONS = {
  11: { '@nestjs/typeorm': '11', typeorm: '0.3', pg: '8', '@nestjs/bullmq': '11', bullmq: '5' },
  12: { '@nestjs/typeorm': '12', typeorm: '1', pg: '8', '@nestjs/bullmq': '12', bullmq: '6' },
};
const FENCE = /^```(\w*)\n([^]*?)^```$/gm;

const redis = useRedis('standalone');
const children: ChildProcess[] = [];
let scratch: string;
let tarball: string;

const packed = (path: string) => join(scratch, 'package', path);
const read = (page: string) => readFileSync(packed(page), 'utf8');
const blocksOf = (page: string, language = 'ts') =>
  [...read(page).matchAll(FENCE)].filter((match) => match[1] === language).map((match) => match[2]!);

beforeAll(async () => {
  scratch = await mkdtemp(join(tmpdir(), 'nestjs-redisson-manual-'));
  tarball = await pack(scratch);
  await run(scratch, 'tar', ['-xzf', tarball]);
}, INSTALL_TIMEOUT);

afterEach(() => children.splice(0).forEach((child) => child.kill('SIGKILL')));
afterAll(() => rm(scratch, { recursive: true, force: true }), INSTALL_TIMEOUT);

it('has every file and heading that its pages link to', () => {
  const prose = (page: string) => read(page).replace(FENCE, '');
  const anchorsOf = (page: string) =>
    [...prose(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
      heading!
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const links = readdirSync(packed('.'), { recursive: true, encoding: 'utf8' })
    .filter((page) => page.endsWith('.md'))
    .flatMap((page) =>
      [...prose(page).matchAll(/\]\((?!https:)([^)]+)\)/g)].map(([, link]) => [page, link!]),
    );
  const broken = links.filter(([page, link]) => {
    const [path, anchor] = link!.split('#');
    const target = path ? join(dirname(page!), path) : page!;
    return !existsSync(packed(target)) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
  });
  expect(links.length).toBeGreaterThan(100);
  expect(broken).toEqual([]);
});

describe.each(APPS)('in an app on $title', (app) => {
  const folder = () => join(scratch, app.type);
  const node = (...args: string[]) =>
    run(folder(), 'env', [`REDIS_URL=${redis.topology.url}`, process.execPath, ...args], 50_000);
  // These await at the top level.
  const testingExamples = () => (app.type === 'module' ? blocksOf('docs/testing.md') : []);
  let postgres: PostgresServer;

  function write(path: string, code: string) {
    mkdirSync(dirname(join(folder(), path)), { recursive: true });
    writeFileSync(join(folder(), path), code);
  }

  async function startReplica() {
    const port = await freePort();
    const env = { REDIS_URL: redis.topology.url, DATABASE_URL: postgres.url, HOST, PORT: `${port}` };
    const child = spawn(process.execPath, ['dist/src/main.js'], {
      cwd: folder(),
      env,
      stdio: ['ignore', 'ignore', 'inherit'],
    });
    children.push(child);
    const url = `http://${HOST}:${port}`;
    await until(() => fetch(url).catch(() => undefined), { what: 'the app to listen', timeout: 40_000 });
    return {
      child,
      stock: async (id: string) =>
        JSON.parse((await (await fetch(`${url}/products/${id}`)).text()) || '{}').stock,
      async buy(basket: string[]) {
        const headers = { 'content-type': 'application/json' };
        return (await fetch(`${url}/checkout`, { method: 'POST', headers, body: JSON.stringify(basket) }))
          .status;
      },
    };
  }

  beforeAll(async () => {
    for (const code of blocksOf('docs/getting-started.md')) write(/^\/\/ (\S+)/.exec(code)![1]!, code);
    testingExamples().forEach((code, index) => write(`testing-${index}.ts`, code));
    write(
      'readme.ts',
      `${blocksOf('README.md')[0]}
      import { NestFactory } from '@nestjs/core';
      import { RedissonClient } from 'nestjs-redisson';

      void NestFactory.createApplicationContext(AppModule, { logger: false }).then(async (app) => {
        const shop = app.get(ShopService);
        const hold = await app.get(RedissonClient).getLock('product:tea').lock();
        const calls = [shop.buy('tea').then(() => console.log('bought')), shop.describe('tea')];
        await Promise.all([shop.buy('milk'), shop.exportOrders()]);
        console.log('releasing');
        await Promise.all([hold.release(), ...calls]);
        await app.close();
      });`,
    );
    const neighbours = VERSIONS[app.nest];
    await installAndCompile(folder(), app, `file:${tarball}`, { ...neighbours, '@nestjs/testing': app.nest });
    postgres = await startPostgres();
  }, INSTALL_TIMEOUT);

  afterAll(() => postgres?.stop());

  it('needs what getting-started.md says to install', () => {
    expect(blocksOf('docs/getting-started.md', 'sh')).toEqual([
      `npm install ${Object.keys(VERSIONS[app.nest]).join(' ')}\n`,
    ]);
  });

  it("runs the README's first example", async () => {
    expect(await node('dist/readme.js')).toBe('releasing\nbought');
  });

  it('passes the tests that the manual shows', async () => {
    expect(await node('--test-reporter=tap', 'dist/src/stock.spec.js')).toContain('# pass 1');
    for (const index of testingExamples().keys()) await node(`dist/testing-${index}.js`);
  });

  it('runs the shop of getting-started.md on two replicas', async () => {
    const replicas = [await startReplica(), await startReplica()];
    const stocks = (id: string) => Promise.all(replicas.map((replica) => replica.stock(id)));
    const { Queue } = createRequire(join(folder(), 'package.json'))('bullmq');
    const queue = new Queue('deliveries', { connection: { url: redis.topology.url } });
    try {
      const tea = { reference: 'a', id: 'tea', amount: 5 };
      for (const data of [tea, tea, tea, { reference: 'b', id: 'milk', amount: 50 }])
        await queue.add('delivery', data);
      await until(async () => (await queue.getCompletedCount()) === 4);
    } finally {
      await queue.close();
    }
    expect(await stocks('tea')).toEqual([5, 5]);

    const baskets = Array.from({ length: 30 }, (_, index) => (index % 3 ? ['tea', 'milk'] : ['milk', 'tea']));
    const statuses = await Promise.all(baskets.map((basket, index) => replicas[index % 2]!.buy(basket)));
    expect(statuses.sort((a, b) => a - b)).toEqual([...Array(5).fill(201), ...Array(25).fill(409)]);
    expect([await stocks('tea'), await stocks('milk')]).toEqual([
      [0, 0],
      [45, 45],
    ]);

    for (const { child } of replicas) child.kill('SIGTERM');
    await Promise.all(replicas.map(({ child }) => once(child, 'exit')));
    expect(await redis.client({ keyPrefix: 'shop:' }).listLocks()).toEqual([]);
  });
});

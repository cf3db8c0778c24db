import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { RedissonClient } from 'nestjs-redisson';
import { type PostgresServer, startPostgres } from '../../tools/postgres-server.js';
import { topologies } from '../support/topologies.js';
import { until } from '../support/until.js';
import { APPS, compile, install, INSTALL_TIMEOUT, pack, run } from './apps.js';
import { Shop } from './shop.js';

const [NEST_12, NEST_11] = [APPS[0]!, APPS[1]!];
const GUIDE = ['1-stock', '2-traffic', '3-production'].map((page) => `docs/guide/${page}.md`);
/** `page` has the shop's database file, and says to install `packages`. */
const SHOPS = [
  {
    name: 'typeorm-1',
    app: NEST_12,
    page: GUIDE[0]!,
    packages: { '@nestjs/typeorm': '12', typeorm: '1', pg: '8' },
  },
  {
    name: 'typeorm-0.3',
    app: NEST_11,
    page: GUIDE[0]!,
    packages: { '@nestjs/typeorm': '11', typeorm: '0.3', pg: '8' },
  },
  {
    name: 'prisma-7',
    app: NEST_12,
    page: 'docs/guide/prisma.md',
    packages: { prisma: '7', '@prisma/client': '7', '@prisma/adapter-pg': '7' },
  },
];
const FENCE = /^```(\w*)\n([^]*?)^```$/gm;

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

describe.each(SHOPS)('the guide with $name on $app.title', ({ name, app, page, packages }) => {
  const folder = () => join(scratch, name);
  const neighbours = { ...packages, '@nestjs/schedule': app.schedule };
  const node = (...args: string[]) =>
    run(folder(), 'env', [`REDIS_URL=${redis.url}`, process.execPath, ...args], 50_000);
  // These await at the top level.
  const testingExamples = () => (app.type === 'module' ? blocksOf('docs/testing.md') : []);
  const shop = new Shop();
  // Not useRedis, which would flush it under the running shop after each test.
  let redis: Awaited<ReturnType<typeof topologies.standalone>>;
  let postgres: PostgresServer;
  let db: { query(sql: string): Promise<{ rows: { stock: number }[] }>; end(): Promise<void> };

  const stored = async (id: string) =>
    (await db.query(`SELECT stock FROM product WHERE id = '${id}'`)).rows[0]?.stock ?? 0;
  const shown = async (id: string) =>
    (await shop.sendAll(2, () => ({ path: `/products/${id}` }))).map(({ body }) => JSON.parse(body).stock);
  const tally = (answers: { status: number }[]) =>
    answers.reduce<Record<number, number>>(
      (all, { status }) => ({ ...all, [status]: (all[status] ?? 0) + 1 }),
      {},
    );

  function write(path: string, code: string) {
    mkdirSync(dirname(join(folder(), path)), { recursive: true });
    writeFileSync(join(folder(), path), code);
  }

  /** Each block names its file, and replaces an earlier one. */
  function writeFiles(root: string, blocks: string[]) {
    for (const code of blocks) write(join(root, /^\/\/ (\S+)/.exec(code)![1]!), code);
  }

  async function open(root: string) {
    await db.query(`DROP TABLE IF EXISTS product; ${blocksOf(GUIDE[0]!, 'sql')[0]}`);
    await shop.start(join(folder(), 'dist', root, 'src/main.js'), {
      REDIS_URL: redis.url,
      DATABASE_URL: postgres.url,
      BAKE_AT: '* * * * * *',
    });
  }

  beforeAll(async () => {
    const schema = blocksOf(page, 'prisma');
    const database = [...schema, blocksOf(page)[0]!];
    writeFiles('step-1', [...blocksOf(GUIDE[0]!).slice(0, -1), ...database]);
    writeFiles('step-8', [...GUIDE.flatMap((each) => blocksOf(each)), ...database]);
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
    await install(folder(), app, `file:${tarball}`, { ...neighbours, '@nestjs/testing': app.nest });
    for (const root of schema.length > 0 ? ['step-1', 'step-8'] : [])
      await run(join(folder(), root), 'env', [
        'CHECKPOINT_DISABLE=1',
        '../node_modules/.bin/prisma',
        'generate',
      ]);
    await compile(folder());
    postgres = await startPostgres();
    const { Pool } = createRequire(join(folder(), 'package.json'))('pg');
    db = new Pool({ connectionString: postgres.url });
    redis = await topologies.standalone({});
  }, INSTALL_TIMEOUT);

  afterAll(async () => {
    await shop.stop('SIGKILL');
    await db?.end();
    await Promise.all([postgres?.stop(), redis?.stop()]);
  });

  it('needs what it says to install', () => {
    expect(blocksOf(page, 'sh')[0]).toBe(`npm install ${Object.keys(neighbours).join(' ')}\n`);
  });

  it("runs the README's first example", async () => {
    expect(await node('dist/readme.js')).toBe('releasing\nbought');
  });

  it('sells five teas to five of 30 buyers after step 1', async () => {
    await open('step-1');
    const answers = await shop.sendAll(30, () => ({ path: '/checkout', body: ['tea'] }));
    await shop.stop('SIGKILL');
    expect(tally(answers)).toEqual({ 201: 5, 410: 25 });
    expect(await stored('tea')).toBe(0);
  });

  describe('the finished shop, on two replicas', () => {
    beforeAll(() => open('step-8'), INSTALL_TIMEOUT);

    it('sells baskets whole or not at all, and then shows the new stock', async () => {
      expect(await shown('tea')).toEqual([5, 5]);
      const answers = await shop.sendAll(30, (index) => ({
        path: '/checkout',
        body: index % 3 ? ['tea', 'milk'] : ['milk', 'tea'],
      }));
      expect(tally(answers)).toEqual({ 201: 5, 410: 25 });
      expect([await shown('tea'), await shown('milk')]).toEqual([
        [0, 0],
        [45, 45],
      ]);
    });

    it('sells once to a buyer who retries', async () => {
      const before = await stored('milk');
      const order = { path: '/checkout', body: ['milk'], headers: { 'idempotency-key': 'order-1' } };
      expect(tally([await shop.send(0, order), await shop.send(1, order)])).toEqual({ 201: 2 });
      expect(await stored('milk')).toBe(before - 1);
    });

    it("serves one replica's query to the other", async () => {
      await db.query("INSERT INTO product VALUES ('jam', 3)");
      await shop.send(0, { path: '/products/jam' });
      await db.query("UPDATE product SET stock = 4 WHERE id = 'jam'");
      expect(await shown('jam')).toEqual([3, 3]);
    });

    it('refuses the sixth listing', async () => {
      const answers = await shop.sendAll(6, () => ({ path: '/products' }));
      expect(tally(answers)).toEqual({ 200: 5, 429: 1 });
      expect(
        Number(answers.find(({ status }) => status === 429)!.headers.get('retry-after')),
      ).toBeGreaterThan(0);
    });

    it('counts each delivery once', async () => {
      const answers = await shop.sendAll(9, (index) => ({
        path: '/deliveries',
        body: { reference: `note-${index % 3}`, id: 'rice', amount: 10 },
      }));
      expect(tally(answers)).toEqual({ 201: 9 });
      expect(await stored('rice')).toBe(30);
    });

    it('bakes no more than once for each tick', async () => {
      const before = await stored('bread');
      await until(async () => (await stored('bread')) >= before + 40);
      const batches = (await stored('bread')) / 20;
      const [ticks] = await redis.admin.keys('shop:nestjs-redisson:ticks:*');
      expect(batches).toBeLessThanOrEqual(await redis.admin.zcard(ticks!));
    });

    it('finishes an order on SIGTERM, and leaves no lock', async () => {
      const client = new RedissonClient({ url: redis.url, keyPrefix: 'shop:' });
      const hold = await client.getLock('product:milk').lock();
      const order = shop.send(0, { path: '/checkout', body: ['milk'] });
      await until(async () => (await client.inspect('product:milk')).waiting > 0);
      const stopped = shop.stop('SIGTERM');
      await hold.release();
      expect((await order).status).toBe(201);
      await stopped;
      expect(await client.listLocks().finally(() => client.close())).toEqual([]);
    });
  });

  it('passes the tests that the manual shows', async () => {
    expect(await node('--test-reporter=tap', 'dist/step-8/src/stock.spec.js')).toContain('# pass 1');
    for (const index of testingExamples().keys()) await node(`dist/testing-${index}.js`);
  });
});

import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { afterAll, expect, it } from '@jest/globals';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis('standalone');
const MODULES = resolve('test/neighbours/nest-11/node_modules');
// Outside the project, where no optional peer can be found.
const folder = mkdtempSync(join(tmpdir(), 'bundle-'));
afterAll(() => rmSync(folder, { recursive: true }));

const APP = `
  const { Module } = require('@nestjs/common');
  const { NestFactory } = require('@nestjs/core');
  const { RedissonClient, RedissonModule } = require('./dist/cjs/index.js');
  class AppModule {}
  Module({ imports: [RedissonModule.forRoot({ url: process.argv[2] })] })(AppModule);
  NestFactory.createApplicationContext(AppModule, { logger: false }).then(async (app) => {
    console.log(await app.get(RedissonClient).getLock('stock').withLock((hold) => hold.name));
    await app.close();
  });`;

function bundle() {
  cpSync('dist/cjs', join(folder, 'dist/cjs'), { recursive: true });
  const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
  const external = ['@nestjs/common', '@nestjs/core', 'ioredis', 'rxjs', ...Object.keys(dependencies)];
  const flags = ['--bundle', '--platform=node', '--outfile=app.cjs', '--log-level=error'];
  execFileSync(join(MODULES, '.bin/esbuild'), [...flags, ...external.map((name) => `--external:${name}`)], {
    cwd: folder,
    input: APP,
    env: { PATH: process.env.PATH },
  });
  return readFileSync(join(folder, 'app.cjs'), 'utf8');
}

it('esbuild bundles the CommonJS build without the optional peers, and the app runs', () => {
  expect(bundle()).not.toContain('node_modules/cron/');
  const env = { NODE_PATH: `${MODULES}:${resolve('node_modules')}` };
  const printed = execFileSync(process.execPath, [join(folder, 'app.cjs'), redis.topology.url], { env });
  expect(String(printed)).toBe('stock\n');
});

it('and includes cron where it is installed', () => {
  for (const name of ['cron', 'luxon'])
    cpSync(join(MODULES, name), join(folder, 'node_modules', name), { recursive: true });
  expect(bundle()).toContain('node_modules/cron/');
});

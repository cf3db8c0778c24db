import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import { useRedis } from '../support/use-redis.js';
import { NESTS, usePrograms } from './programs.js';

const redis = useRedis('standalone');
const ANSWERS = [{ id: 1 }, { id: 1 }, { id: 2 }, { id: 2 }];

/** Takes in the app, Nest, this library and class-transformer. */
const BUNDLE = `
  const bundled = /^(\\.|nestjs-redisson|class-transformer|@nestjs\\/(common|core|platform-express))/;
  require('webpack')({
    mode: 'none',
    target: 'node',
    resolve: { tsconfig: false },
    entry: './hidden-fields.cjs',
    output: { path: process.cwd(), filename: 'bundle.cjs', asyncChunks: false },
    externals: async ({ request }) => (bundled.test(request) ? undefined : 'commonjs ' + request),
  }, (error, stats) => {
    if (error || stats.hasErrors()) throw error ?? new Error(stats.toString('errors-only'));
  });`;

// Nest 11 has class-transformer 0.4 beside it, and Nest 12 has 0.5.
describe.each(NESTS)('an entity is cached, and its excluded field stays hidden, on Nest $version', (nest) => {
  const run = usePrograms(nest);
  const answersOf = async (name: string) =>
    JSON.parse(await run(name, { url: redis.topology.url }).line('[{'));

  it('as compiled', async () => {
    expect(await answersOf('hidden-fields')).toEqual(ANSWERS);
  });

  if (nest.version === 11) {
    it('bundled by webpack', async () => {
      const cwd = fileURLToPath(new URL(`nest-11/build/${process.env.JEST_WORKER_ID}`, import.meta.url));
      await promisify(execFile)(process.execPath, ['--input-type=commonjs', '--eval', BUNDLE], { cwd });
      expect(await answersOf('bundle')).toEqual(ANSWERS);
    }, 180_000);
  }
});

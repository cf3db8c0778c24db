import { readFile, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { availableParallelism, cpus, type } from 'node:os';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { OURS } from '../contenders/index.mjs';
import { roundTrip } from '../harness/proxy.mjs';
import { formatNumber } from './metrics.mjs';
import { markdownTable } from './tables.mjs';

const require = createRequire(import.meta.url);
const PAGES = ['README.md', 'docs/performance.md'].map((page) =>
  fileURLToPath(new URL(`../../${page}`, import.meta.url)),
);
const BLOCK = /(?<=<!-- bench:(\w+) -->).*?(?=<!-- \/bench -->)/gs;

export async function describeRun({ server, network }) {
  const info = await server.info();
  const redis = info.valkey_version ? `Valkey ${info.valkey_version}` : `Redis ${info.redis_version}`;
  const direct = formatNumber(await roundTrip(server.address));
  const delayed = formatNumber(await roundTrip(network.addressOf(OURS)));
  return [
    `Measured on ${cpus()[0].model}, ${availableParallelism()} cores, ${type()},`,
    `with Node ${process.versions.node}, ${[redis, ...network.versions].join(', ')} and ioredis ${require('ioredis/package.json').version}.`,
    `A \`PING\` took ${direct} ms on loopback and ${delayed} ms through the proxy.`,
  ].join('\n');
}

/** Replaces the marked blocks of the manual with these tables, by name, and the block `run` with its description. */
export async function writeDocs(tables, run) {
  for (const path of PAGES) {
    const page = (await readFile(path, 'utf8')).replace(BLOCK, (old, name) => {
      const text = name === 'run' ? run : tables[name] && markdownTable(tables[name]);
      return text ? `\n\n${text}\n\n` : old;
    });
    await writeFile(path, await format(page, { ...(await resolveConfig(path)), filepath: path }));
  }
}

import { readFile, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { availableParallelism, cpus, totalmem, type } from 'node:os';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { OURS } from '../contenders/index.mjs';
import { roundTrip } from '../harness/proxy.mjs';
import { WORKLOADS } from '../workloads/index.mjs';
import { drawChart } from './chart.mjs';
import { formatNumber } from './metrics.mjs';
import { markdownTable, targetTable, workloadTable } from './tables.mjs';

const require = createRequire(import.meta.url);
const PAGE = fileURLToPath(new URL('../../docs/performance.md', import.meta.url));
const CHART = new URL('../../docs/performance.svg', import.meta.url);
const SECTION = /(?<=<!-- results:start -->).*(?=<!-- results:end -->)/s;

export async function describeRun({ server, network }, { rounds, seconds }) {
  const info = await server.info();
  const redis = info.valkey_version ? `Valkey ${info.valkey_version}` : `Redis ${info.redis_version}`;
  const peers = Object.entries(require('../package.json').dependencies).map((peer) => peer.join(' '));
  const direct = formatNumber(await roundTrip(server.address));
  const delayed = formatNumber(await roundTrip(network.addressOf(OURS)));
  return [
    `Medians over \`--rounds ${rounds} --seconds ${seconds}\`, in a run of ${formatNumber(process.uptime() / 60)} minutes.`,
    `${cpus()[0].model}, ${availableParallelism()} cores, ${Math.round(totalmem() / 2 ** 30)} GiB, ${type()}.`,
    `Node ${process.versions.node}, ${[redis, ...network.versions].join(', ')}, ioredis ${require('ioredis/package.json').version}.`,
    `A \`PING\` takes ${direct} ms on loopback and ${delayed} ms through the proxy.`,
    `Peers and drivers: ${peers.join(', ')}.`,
  ].join('\n');
}

/** Replaces the chart and the marked section of the performance page. */
export async function writeDocs(results, run) {
  const section = [
    '![Bar charts of the main workloads; the tables below hold the same figures](performance.svg)',
    markdownTable(targetTable(results)),
    run,
    ...WORKLOADS.flatMap((workload) => [
      `### ${workload.title} (\`${workload.name}\`)`,
      markdownTable(workloadTable(workload, results[workload.name])),
    ]),
  ].join('\n\n');

  const page = await readFile(PAGE, 'utf8');
  if (!SECTION.test(page)) throw new Error(`${PAGE} has lost its results:start and results:end marks`);
  const updated = page.replace(SECTION, () => `\n\n${section}\n\n`);
  await writeFile(PAGE, await format(updated, { ...(await resolveConfig(PAGE)), filepath: PAGE }));
  await writeFile(CHART, drawChart(results));
}

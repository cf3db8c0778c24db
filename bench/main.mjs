import { parseArgs } from 'node:util';
import { CONTENDERS } from './contenders/index.mjs';
import { measure } from './harness/measure.mjs';
import { Network } from './harness/network.mjs';
import { Server } from './harness/server.mjs';
import { describeRun, writeDocs } from './report/docs.mjs';
import { needsOf, PUBLISHED, publishedTable } from './report/published.mjs';
import { printTable, targetTable, workloadTable } from './report/tables.mjs';
import { WORKLOADS } from './workloads/index.mjs';

const PUBLISHED_ROUNDS = 5;

function readFlags() {
  const { values } = parseArgs({
    options: {
      tables: { type: 'string' },
      only: { type: 'string' },
      contenders: { type: 'string' },
      rounds: { type: 'string' },
      seconds: { type: 'string', default: '0.5' },
      scale: { type: 'string', default: '1' },
      write: { type: 'boolean', default: false },
    },
  });
  const rounds = Number(values.rounds ?? PUBLISHED_ROUNDS);
  const seconds = Number(values.seconds);
  const scale = Number(values.scale);
  if (!(scale > 0 && scale <= 1)) throw new Error('--scale takes a number above 0, up to 1');
  if (!Number.isInteger(rounds) || rounds < 1) throw new Error('--rounds takes a positive whole number');
  if (!Number.isFinite(seconds) || seconds <= 0) throw new Error('--seconds takes a positive number');
  const isCustom = values.only !== undefined || values.contenders !== undefined;
  if (values.write && (isCustom || scale < 1 || rounds < PUBLISHED_ROUNDS))
    throw new Error(
      `--write takes no --only, --contenders or --scale, and at least ${PUBLISHED_ROUNDS} rounds`,
    );

  const tables = isCustom ? [] : choose('--tables', values.tables, Object.keys(PUBLISHED));
  const needs = needsOf(tables);
  const names = choose(
    '--only',
    values.only,
    WORKLOADS.map(({ name }) => name),
  );
  const contenders = choose('--contenders', values.contenders, Object.keys(CONTENDERS));
  // A slow workload takes fewer rounds, unless it is asked for by name with a number of them.
  const capped = !(values.only && values.rounds);
  const chosen = WORKLOADS.filter(({ name }) => (isCustom ? names.includes(name) : name in needs)).map(
    (each) => ({
      ...each,
      ...(each.size && scale < 1 && shrink(each, scale)),
      rounds: (contender) =>
        capped
          ? Math.min(rounds, each.rounds?.(contender) ?? rounds, needs[each.name]?.rounds ?? rounds)
          : rounds,
    }),
  );
  const workloads = withContenders(chosen, (contender, { name }) =>
    (needs[name]?.contenders ?? contenders).includes(contender),
  );
  if (workloads.length === 0) throw new Error('None of these contenders takes part in these workloads');
  return { workloads, tables, seconds, write: values.write };
}

function shrink({ size, title }, scale) {
  const smaller = Math.ceil(size * scale);
  return { size: smaller, title: `${title}, shrunk to ${smaller.toLocaleString('en')}`, shrunk: true };
}

function withContenders(workloads, isKept) {
  return workloads
    .map((each) => ({ ...each, contenders: each.contenders.filter((contender) => isKept(contender, each)) }))
    .filter((each) => each.contenders.length > 0);
}

function choose(flag, list, known) {
  const chosen = list?.split(',') ?? known;
  const unknown = chosen.find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw new Error(`${flag} does not know ${JSON.stringify(unknown)}. Choose from: ${known.join(', ')}`);
  }
  return chosen;
}

async function main() {
  const { workloads, tables, write, ...settings } = readFlags();
  const server = await Server.start();
  const network = new Network();
  try {
    const contenders = workloads.flatMap((each) => each.contenders);
    await network.open(server.address, contenders);
    const hasServer = (contender) => network.addressOf(contender) !== undefined;
    if (tables.length > 0 && !contenders.every(hasServer))
      throw new Error('the published tables need that server');

    const results = {};
    for (const workload of withContenders(workloads, hasServer)) {
      const result = await measure(workload, { server, network }, settings);
      printTable(`${workload.name}: ${workload.title}`, workloadTable(workload, result));
      // The targets are for the full size.
      if (!workload.shrunk) results[workload.name] = result;
    }
    const run = await describeRun({ server, network });
    printTable('Targets', targetTable(results));
    console.log(`${run}\nThe run took ${Math.round(process.uptime())} s.`);
    if (write)
      await writeDocs(Object.fromEntries(tables.map((name) => [name, publishedTable(name, results)])), run);
  } finally {
    await Promise.all([server.stop(), network.stop()]);
  }
}

await main().catch((error) => {
  console.error(`\nThe benchmark failed: ${error.message}`);
  process.exitCode = 1;
});

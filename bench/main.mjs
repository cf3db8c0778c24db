import { parseArgs } from 'node:util';
import { CONTENDERS } from './contenders/index.mjs';
import { measure } from './harness/measure.mjs';
import { Network } from './harness/network.mjs';
import { Server } from './harness/server.mjs';
import { describeRun, writeDocs } from './report/docs.mjs';
import { printTable, targetTable, workloadTable } from './report/tables.mjs';
import { WORKLOADS } from './workloads/index.mjs';

const PUBLISHED_ROUNDS = 5;

function readFlags() {
  const { values } = parseArgs({
    options: {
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
  if (values.write && (values.only || values.contenders || scale < 1 || rounds < PUBLISHED_ROUNDS)) {
    throw new Error(
      `--write needs every workload at full size, every contender and at least ${PUBLISHED_ROUNDS} rounds`,
    );
  }

  const names = choose(
    '--only',
    values.only,
    WORKLOADS.map(({ name }) => name),
  );
  const contenders = choose('--contenders', values.contenders, Object.keys(CONTENDERS));
  // A slow workload takes fewer rounds, unless it is asked for by name with a number of them.
  const capped = !(values.only && values.rounds);
  const chosen = WORKLOADS.filter(({ name }) => names.includes(name)).map((each) => ({
    ...each,
    ...(each.size && scale < 1 && shrink(each, scale)),
    rounds: (contender) => (capped && each.rounds ? Math.min(rounds, each.rounds(contender)) : rounds),
  }));
  const workloads = withContenders(chosen, (name) => contenders.includes(name));
  if (workloads.length === 0) throw new Error('None of these contenders takes part in these workloads');
  return { workloads, rounds, seconds, write: values.write };
}

function shrink({ size, title }, scale) {
  const smaller = Math.ceil(size * scale);
  return { size: smaller, title: `${title}, shrunk to ${smaller.toLocaleString('en')}`, shrunk: true };
}

function withContenders(workloads, isKept) {
  return workloads
    .map((each) => ({ ...each, contenders: each.contenders.filter(isKept) }))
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
  const { workloads, write, ...settings } = readFlags();
  const server = await Server.start();
  const network = new Network();
  try {
    const contenders = workloads.flatMap((each) => each.contenders);
    await network.open(server.address, contenders);
    const hasServer = (contender) => network.addressOf(contender) !== undefined;
    if (write && !contenders.every(hasServer)) throw new Error('--write needs the server of every contender');

    const results = {};
    for (const workload of withContenders(workloads, hasServer)) {
      const result = await measure(workload, { server, network }, settings);
      printTable(`${workload.name}: ${workload.title}`, workloadTable(workload, result));
      // The targets are for the full size.
      if (!workload.shrunk) results[workload.name] = result;
    }
    const run = await describeRun({ server, network }, settings);
    printTable('Targets', targetTable(results));
    console.log(run);
    if (write) await writeDocs(results, run);
  } finally {
    await Promise.all([server.stop(), network.stop()]);
  }
}

await main().catch((error) => {
  console.error(`\nThe benchmark failed: ${error.message}`);
  process.exitCode = 1;
});

// npm run chaos -- [--duration 45s] [--seed 1] [--topology sentinel,cluster,endpoint,standalone] [--unsafe] [--crash-timeout 800ms]
// The topologies share the duration. The seed fixes the faults and each worker's choices, but not their timing.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import ms, { type StringValue } from 'ms';
import { topologies, type TopologyName } from '../support/topologies.js';
import { check } from './checker.js';
import { readHistory } from './history.js';
import { report } from './report.js';
import { run } from './run.js';
import { workloads } from './workloads/index.js';

const { values } = parseArgs({
  options: {
    duration: { type: 'string', default: '45s' },
    seed: { type: 'string', default: '1' },
    topology: { type: 'string', default: 'sentinel,cluster' },
    'crash-timeout': { type: 'string' },
    unsafe: { type: 'boolean', default: false },
  },
});
const { seed, unsafe } = values;
const crashTimeout = values['crash-timeout'] as StringValue | undefined;
const kinds = values.topology.split(',') as TopologyName[];
const duration = ms(values.duration as StringValue) / kinds.length;
if (!kinds.every((kind) => Object.hasOwn(topologies, kind)))
  throw new Error(`--topology takes one or more of ${Object.keys(topologies).join(',')}`);
if (!(duration >= 1000))
  throw new Error('--duration takes a time such as 45s or 10m, at least 1s a topology');

for (const topology of kinds) {
  const variant = `${unsafe ? ', unsafe lock and caches' : ''}${crashTimeout ? `, crashTimeout ${crashTimeout}` : ''}`;
  console.log(`Chaos on ${topology} for ${duration / 1000} s, seed ${seed}${variant}`);
  const folder = await mkdtemp(join(tmpdir(), 'nestjs-redisson-chaos-'));
  const faults = await run({ topology, duration, seed, unsafe, crashTimeout, folder });
  const history = readHistory(folder);
  const verdict = check(history, Object.keys(workloads));
  console.log(`${report(history, faults, verdict)}\n`);
  if (verdict.every(({ excused }) => excused !== undefined)) {
    await rm(folder, { recursive: true });
  } else {
    console.log(`The history is in ${folder}\n`);
    process.exitCode = 1;
  }
}

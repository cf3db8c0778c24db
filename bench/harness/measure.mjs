import { Worker } from './worker.mjs';
import { median } from './statistics.mjs';

/** Runs one workload. Gives, by contender and metric, the median and the range over the rounds. */
export async function measure(workload, { server, network }, { seconds }) {
  const {
    contenders,
    slices = 1,
    size,
    nodeFlags,
    processes = () => 1,
    restart = [],
    warmUps = () => 1,
  } = workload;
  const rounds = (contender) => workload.rounds(contender) * slices;
  const teams = new Map();
  const samples = new Map(contenders.map((contender) => [contender, []]));

  async function takeSample(contender, round) {
    const warmUp = round === undefined;
    showProgress(
      `${workload.name}: ${warmUp ? 'warm-up' : `round ${round + 1} of ${rounds(contender)}`}, ${contender}`,
    );
    await server.reset();
    const workers = teams.get(contender);
    const sample = await workload.sample({
      contender,
      workers,
      server,
      proxy: network.proxy,
      seconds: warmUp ? seconds : seconds / slices,
      size,
      warmUp,
    });
    return { ...sample, longestScript: await server.longestScript() };
  }

  async function startTeam(contender) {
    const workers = Array.from({ length: processes(contender) }, () => new Worker({ nodeFlags }));
    teams.set(contender, workers);
    const address = workload.latency
      ? network.addressOf(contender)
      : (network.directAddressOf(contender) ?? server.address);
    const setup = { workload: workload.name, contender, address, redisAddress: server.address };
    await Promise.all(workers.map((worker) => worker.call('open', setup)));
    for (let left = warmUps(contender); left > 0; left--) await takeSample(contender);
  }

  async function stopTeam(contender) {
    await Promise.all(teams.get(contender).map((worker) => worker.stop()));
    teams.delete(contender);
  }

  try {
    for (let round = 0; round < Math.max(...contenders.map(rounds)); round++) {
      // The order rotates, so that nobody always runs first.
      for (const contender of contenders.map((_, index) => contenders[(index + round) % contenders.length])) {
        if (round >= rounds(contender)) continue;
        try {
          if (!teams.has(contender)) await startTeam(contender);
          samples.get(contender).push(await takeSample(contender, round));
        } catch (cause) {
          throw new Error(`${workload.name}, ${contender}: ${cause.message}`, { cause });
        }
        if (restart.includes(contender)) await stopTeam(contender);
      }
    }
  } finally {
    await Promise.all([...teams.keys()].map(stopTeam));
    showProgress('');
  }
  return Object.fromEntries([...samples].map(([contender, taken]) => [contender, summarize(taken)]));
}

function summarize(samples) {
  return Object.fromEntries(
    Object.keys(samples[0]).map((metric) => {
      const values = samples.map((sample) => sample[metric]).filter((value) => value !== undefined);
      return [
        metric,
        { rounds: values.length, median: median(values), min: Math.min(...values), max: Math.max(...values) },
      ];
    }),
  );
}

function showProgress(text) {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${text}`);
  else if (text) console.error(text);
}

import { inspect } from 'node:util';
import { CONTENDERS } from '../contenders/index.mjs';
import { connect } from '../contenders/connect.mjs';
import { WORKLOADS } from '../workloads/index.mjs';

let jobs = {
  async open({ workload, contender, address }) {
    const chosen = WORKLOADS.find(({ name }) => name === workload);
    const { adapter, options } = CONTENDERS[contender];
    const { open } = await import(`../contenders/${adapter}.mjs`);
    // Guarded sections use a plain connection of their own, the same for every contender.
    jobs = chosen.createJobs(
      await open(address, { ...options, lease: chosen.lease }),
      await connect(address),
    );
  },
};

async function answer({ job, input }) {
  try {
    process.send({ result: await jobs[job](input) });
  } catch (error) {
    process.send({ error: inspect(error) });
  }
}

process.on('message', (message) => void answer(message));
process.on('disconnect', () => process.exit());

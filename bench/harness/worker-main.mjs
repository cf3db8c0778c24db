import { CONTENDERS } from '../contenders/index.mjs';
import { connect } from '../contenders/connect.mjs';
import { WORKLOADS } from '../workloads/index.mjs';
import { serveJobs } from './jobs.mjs';

const jobs = {
  async open({ workload, contender, address, redisAddress }) {
    const chosen = WORKLOADS.find(({ name }) => name === workload);
    const { adapter, options } = CONTENDERS[contender];
    const { open } = await import(`../contenders/${adapter}.mjs`);
    // Guarded sections use a plain connection of their own, the same for every contender.
    const created = chosen.createJobs(
      await open(address, { ...options, lease: chosen.lease, redisAddress }),
      await connect(redisAddress),
    );
    Object.assign(jobs, created);
  },
};

serveJobs(jobs);

import { repeat } from './shared.mjs';

function transactions(name, title, latency) {
  return {
    name,
    title,
    latency,
    contenders: ['typeorm-followed', 'typeorm'],
    metrics: ['rate'],
    warmUps: () => (latency ? 1 : 3),
    createJobs: (contender) => ({ run: (seconds) => repeat(1, seconds, contender.transaction) }),
    async sample({ workers: [worker], seconds }) {
      const { operations, elapsed } = await worker.call('run', seconds);
      return { rate: (operations * 1000) / elapsed };
    },
  };
}

export const TRANSACTION_WORKLOADS = [
  transactions('transaction', 'A transaction that takes no lock, one task', false),
  transactions('transaction-latency', 'The same, with latency', true),
];

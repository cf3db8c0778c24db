// Following changes nothing for an app that takes no lock: one replica has the module, and the other does not.
import { expect, test } from '@jest/globals';
import { CELLS } from './styles/cells.js';
import type { Step } from './styles/plan.js';
import { useReplicas } from './styles/use-replicas.js';

const { a, b, boot, servers } = useReplicas('transactions/styles/traced.jobs.js');

test.each(CELLS.filter(([, , style]) => !style.endsWith('hidden')))('%s on %s, %s', async (...cell) => {
  const database = cell[1];
  await boot(cell, {}, [a]);
  await boot(cell, null, [b]);
  const change: Step[] = [
    ['write', 0, 1],
    ['read', 0],
  ];
  const plans: Step[] = [
    ['transaction', ...change],
    ['transaction', ...change, ['fail']],
    ['transaction', ['insert', 0, 0]],
    ['REPEATABLE READ', ...change],
  ];
  if (database !== 'mongodb')
    plans.push([
      'transaction',
      ['savepoint', ...change],
      ['attempt', ['savepoint', ['write', 0, 2], ['fail']]],
      ['read', 0],
    ]);

  const outcomes: unknown[][] = [[], []];
  for (const [index, replica] of [a, b].entries()) {
    // The first query opens a connection, which some libraries set up with queries of their own.
    await replica.run(['read', 0]);
    for (const plan of plans) {
      await servers[database].reset();
      const { outcome, queries } = await replica.worker.run<{ outcome: unknown; queries: string[] }>(
        'traced',
        plan,
      );
      expect(queries.length).toBeGreaterThan(1);
      outcomes[index]!.push({ outcome, queries, rows: await servers[database].rows() });
    }
  }
  expect(outcomes[0]).toEqual(outcomes[1]);
});

import { judgeDeliveries, judgeLateWrite, judgeRecovery, judgeStock } from './lock-judges.js';
import type { Scenario } from './scenario.js';
import { buyBeforeCommit, deliverTwice, frozenWriter, killedWriter } from './schedules.js';

export const LOCK_SCENARIOS = {
  'lock-in-transaction': {
    group: 'Lock in a transaction',
    title: '@Locked alone',
    wrong: true,
    story: 'One teapot is left. Buyer 1 takes it inside a transaction, and stalls before the commit.',
    pattern: 'lock-in-transaction',
    stock: 1,
    judge: judgeStock,
    schedule: buyBeforeCommit,
  },
  'lock-in-unit': {
    group: 'Lock in a transaction',
    title: 'unitOfWork',
    story: 'One teapot is left. Buyer 1 stalls before the commit, and keeps the lock until then.',
    pattern: 'lock-in-unit',
    stock: 1,
    judge: judgeStock,
    schedule: buyBeforeCommit,
  },
  unfenced: {
    group: 'Frozen holder',
    title: 'Lease alone',
    wrong: true,
    story: 'Writer 1 stalls past its 2 s lease. Writer 2 gets the lock and writes. Then Writer 1 wakes up.',
    pattern: 'unfenced',
    judge: judgeLateWrite,
    schedule: frozenWriter,
  },
  fenced: {
    group: 'Frozen holder',
    title: 'Fenced lock',
    story: 'Writer 1 stalls past its 2 s lease. Each write carries a token, which grows with every holder.',
    pattern: 'fenced',
    judge: judgeLateWrite,
    schedule: frozenWriter,
  },
  'whole-lease': {
    group: 'Killed holder',
    title: 'Lease alone',
    wrong: true,
    story: 'A third process starts, takes the lock and is killed. Writer 2 waits for up to 4 s.',
    pattern: 'whole-lease',
    judge: judgeRecovery,
    schedule: killedWriter,
  },
  'crash-timeout': {
    group: 'Killed holder',
    title: 'crashTimeout',
    story: 'A third process starts, takes the lock and is killed. Both clients have a crashTimeout of 1 s.',
    pattern: 'crash-timeout',
    judge: judgeRecovery,
    schedule: killedWriter,
  },
  webhook: {
    group: 'Webhook sent twice',
    title: 'No guard',
    wrong: true,
    story:
      'The shop is slow to answer a “paid” webhook, so the provider sends it again, to the other replica.',
    pattern: 'webhook',
    judge: judgeDeliveries,
    schedule: deliverTwice,
  },
  'webhook-once': {
    group: 'Webhook sent twice',
    title: '@Once',
    story:
      'The provider sends the “paid” webhook again while the first run is under way. The duplicate waits.',
    pattern: 'webhook-once',
    judge: judgeDeliveries,
    schedule: deliverTwice,
  },
} satisfies Record<string, Scenario>;

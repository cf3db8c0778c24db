import { judgeDeliveries, judgeLateWrite, judgeRecovery, judgeStock } from './lock-judges.js';
import type { Scenario } from './scenario.js';
import { buyBeforeCommit, deliverTwice, frozenWriter, killedWriter } from './schedules.js';

export const LOCK_SCENARIOS = {
  'lock-unfollowed': {
    group: 'Lock in a transaction',
    title: 'Not followed',
    wrong: true,
    story:
      'One teapot is left. Buyer 1 takes it in a transaction of a client that is no provider, and stalls before the commit.',
    pattern: 'lock-unfollowed',
    marked: ['new Database()'],
    stock: 1,
    judge: judgeStock,
    schedule: buyBeforeCommit,
  },
  'lock-in-transaction': {
    group: 'Lock in a transaction',
    title: 'The default',
    story:
      'One teapot is left. The client is a provider, so its transactions are followed. Buyer 1 stalls before the commit, and keeps the lock until then.',
    pattern: 'lock-in-transaction',
    marked: ['db: Database'],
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
    marked: ['@Locked('],
    judge: judgeLateWrite,
    schedule: frozenWriter,
  },
  fenced: {
    group: 'Frozen holder',
    title: 'Fenced lock',
    story: 'Writer 1 stalls past its 2 s lease. Each write carries a token, which grows with every holder.',
    pattern: 'fenced',
    marked: ['fenced: true', 'fencingToken', 'fencing_token', 'numUpdatedRows === 0n'],
    judge: judgeLateWrite,
    schedule: frozenWriter,
  },
  'whole-lease': {
    group: 'Killed holder',
    title: 'Lease alone',
    wrong: true,
    story: 'A third process starts, takes the lock and is killed. Writer 2 waits for up to 4 s.',
    pattern: 'whole-lease',
    marked: ['@Locked('],
    judge: judgeRecovery,
    schedule: killedWriter,
  },
  'crash-timeout': {
    group: 'Killed holder',
    title: 'crashTimeout',
    story: 'A third process starts, takes the lock and is killed. Both clients have a crashTimeout of 1 s.',
    pattern: 'crash-timeout',
    marked: ['crashTimeout:', 'client:'],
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
    marked: ['this.orders.add('],
    judge: judgeDeliveries,
    schedule: deliverTwice,
  },
  'webhook-once': {
    group: 'Webhook sent twice',
    title: '@Once',
    story:
      'The provider sends the “paid” webhook again while the first run is under way. The duplicate waits.',
    pattern: 'webhook-once',
    marked: ['@Once('],
    judge: judgeDeliveries,
    schedule: deliverTwice,
  },
} satisfies Record<string, Scenario>;

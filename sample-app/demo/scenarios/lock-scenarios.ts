import { judgeLateWrite, judgeStock } from './lock-judges.js';
import type { Scenario } from './scenario.js';
import { buyBeforeCommit, frozenWriter } from './schedules.js';

export const LOCK_SCENARIOS = {
  'lock-in-transaction': {
    group: 'Lock in a transaction',
    title: '@Locked alone',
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
} satisfies Record<string, Scenario>;

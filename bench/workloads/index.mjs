// A workload has two halves. `createJobs(contender, redis)` runs in each of a contender's processes;
// `sample({ contender, workers, server, proxy, seconds, size, warmUp })` calls those jobs and gives one round's metrics.
// Optional: `processes(contender)`, `warmUps(contender)`, `lease`, `nodeFlags`; `rounds(contender)`, the most that a
// slow workload takes; `slices`, into how many samples each round is cut; `size`, which --scale multiplies; `latency`, which puts the contender's server behind the
// proxy; and `restart`, the contenders that get new processes for every round.
import { cache, cachePage } from './cache.mjs';
import { cacheMany } from './cache-many.mjs';
import { crash } from './crash.mjs';
import { crowd } from './crowd.mjs';
import { handoff } from './handoff.mjs';
import { held, heldMillion } from './held.mjs';
import { hot } from './hot.mjs';
import { LATENCY_WORKLOADS } from './latency.mjs';
import { limiter, limiterFull } from './limiter.mjs';
import { NEAR_WORKLOADS } from './near.mjs';
import { readers, readersTenfold } from './readers.mjs';
import { throttler, throttlerSingle } from './throttler.mjs';
import { TRANSACTION_WORKLOADS } from './transactions.mjs';
import { decorator, distinct, distinctTenfold, single } from './uncontended.mjs';
import { waiters, waitersTenfold } from './waiters.mjs';

export const WORKLOADS = [
  ...LATENCY_WORKLOADS,
  crash,
  single,
  distinct,
  distinctTenfold,
  hot,
  handoff,
  waiters,
  waitersTenfold,
  crowd,
  held,
  heldMillion,
  readers,
  readersTenfold,
  limiter,
  limiterFull,
  throttler,
  throttlerSingle,
  decorator,
  cache,
  cachePage,
  cacheMany,
  ...NEAR_WORKLOADS,
  ...TRANSACTION_WORKLOADS,
];

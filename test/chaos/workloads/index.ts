import {
  cacheRead,
  cacheWrite,
  evictingNearRead,
  evictingNearWrite,
  evictingRead,
  evictingWrite,
  NAMES,
  nearRead,
  nearWrite,
} from './cache.js';
import { expiringRead, expiringWrite } from './cache-features.js';
import * as locks from './locks.js';
import { multiLimiter, once, throttler, tick } from './once.js';
import {
  burstLimiter,
  counterSemaphore,
  latchAwait,
  latchCountDown,
  permitSemaphore,
  windowLimiter,
} from './synchronizers.js';
import type { Step } from './workload.js';

/** Each worker runs `loops` copies of a step, and rests for up to `rest` ms between steps. */
export const workloads: Record<string, { step: Step; loops: number; rest: number }> = {
  lock: { step: locks.plainLock, loops: 2, rest: 150 },
  'renewed lock': { step: locks.renewedLock, loops: 1, rest: 100 },
  'multi-lock': { step: locks.multiLock, loops: 1, rest: 200 },
  'fair lock': { step: locks.fairLock, loops: 2, rest: 250 },
  'fenced lock': { step: locks.fencedLock, loops: 1, rest: 100 },
  'read lock': { step: locks.readLock, loops: 2, rest: 200 },
  'write lock': { step: locks.writeLock, loops: 1, rest: 200 },
  'leader election': { step: locks.leaderElection, loops: 1, rest: 200 },
  'permit semaphore': { step: permitSemaphore, loops: 2, rest: 150 },
  'counter semaphore': { step: counterSemaphore, loops: 2, rest: 150 },
  'window limiter': { step: windowLimiter, loops: 1, rest: 120 },
  'burst limiter': { step: burstLimiter, loops: 1, rest: 120 },
  'multi-limiter': { step: multiLimiter, loops: 1, rest: 200 },
  throttler: { step: throttler, loops: 1, rest: 200 },
  once: { step: once, loops: 1, rest: 400 },
  tick: { step: tick, loops: 1, rest: 400 },
  'latch await': { step: latchAwait, loops: 1, rest: 800 },
  'latch countDown': { step: latchCountDown, loops: 1, rest: 80 },
  'cache read': { step: cacheRead, loops: 2, rest: 80 },
  'cache write': { step: cacheWrite, loops: 1, rest: 400 },
  ...Object.fromEntries(
    NAMES.map((name) => [`near read of ${name}`, { step: nearRead(name), loops: 1, rest: 60 }]),
  ),
  'near cache write': { step: nearWrite, loops: 1, rest: 800 },
  'expiring cache read': { step: expiringRead('expiring'), loops: 1, rest: 60 },
  'expiring cache write': { step: expiringWrite('expiring'), loops: 1, rest: 1200 },
  'expiring near read': { step: expiringRead('expiring near'), loops: 1, rest: 60 },
  'expiring near write': { step: expiringWrite('expiring near'), loops: 1, rest: 1200 },
  'evicting near read': { step: evictingNearRead, loops: 1, rest: 60 },
  'evicting near write': { step: evictingNearWrite, loops: 1, rest: 800 },
  'evicting cache read': { step: evictingRead, loops: 1, rest: 60 },
  'evicting cache write': { step: evictingWrite, loops: 1, rest: 400 },
};

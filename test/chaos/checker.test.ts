import { describe, expect, test } from '@jest/globals';
import { check } from './checker.js';
import { planWorkerFaults } from './faults.js';
import type { History } from './history.js';
import { Random } from './random.js';

const end = (state = {}) => [{ ledger: 9, held: [], immortalKeys: [], semaphores: [], ...state }];
const crash = (from, until) => [{ from, until, split: false }];
const split = (from, until) => [{ from, until, split: true }];

/** The rules that are broken, each with `?` after it if replication excuses it. */
function broken(history: object, workloads: string[] = []): string[] {
  const verdict = check({ end: end(), ...history } as unknown as History, workloads);
  return [...new Set(verdict.map(({ rule, excused }) => (excused ? `${rule}?` : rule)))];
}

type Case = [what: string, history: object, rules: string[]];

const hold = (from, until, more = {}) => ({
  name: 'a',
  share: 1,
  capacity: 1,
  calledAt: from,
  lease: 100,
  from,
  until,
  ...more,
});
const reader = { capacity: 10 };
const writer = { capacity: 10, share: 10 };
const two = { capacity: 3, share: 2 };
const overlapAfterRenewal = [hold(0, 300), hold(200, 210)];

const holds: Case[] = [
  ['holds in turn', { hold: [hold(5, 9), hold(0, 5), hold(1, 8, { name: 'b' })] }, []],
  ['overlapping holds', { hold: [hold(4, 9), hold(0, 5)] }, ['capacity']],
  ['a momentary hold inside another', { hold: [hold(0, 9), hold(4, 4)] }, ['capacity']],
  ['readers together', { hold: [hold(0, 9, reader), hold(1, 8, reader)] }, []],
  ['a writer beside a reader', { hold: [hold(0, 9, reader), hold(1, 8, writer)] }, ['capacity']],
  ['all permits in use', { hold: [hold(0, 9, two), hold(1, 8, { capacity: 3 })] }, []],
  ['a permit too many', { hold: [hold(0, 9, two), hold(1, 8, two)] }, ['capacity']],
  ['a renewal on a replaced master', { hold: overlapAfterRenewal, failover: split(90, 400) }, ['capacity?']],
  ['the same overlap in a crash', { hold: overlapAfterRenewal, failover: crash(90, 400) }, ['capacity']],
  ['the same overlap long after', { hold: overlapAfterRenewal, failover: split(0, 50) }, ['capacity']],
  [
    'an overlap in the first lease',
    { hold: [hold(0, 90), hold(50, 60)], failover: split(0, 400) },
    ['capacity'],
  ],
  ['growing tokens', { hold: [hold(2, 3, { token: 8 }), hold(0, 1, { token: 7 })] }, []],
  ['a repeated token', { hold: [hold(0, 1, { token: 7 }), hold(2, 3, { token: 7 })] }, ['tokens']],
  ['a shrinking token', { hold: [hold(0, 1, { token: 7 }), hold(2, 3, { token: 6 })] }, ['tokens']],
  ['writes that build on each other', { fencedWrite: [{ value: 8 }, { value: 9 }] }, []],
  ['an overwritten write', { fencedWrite: [{ value: 8 }, { value: 8 }] }, ['fencedWrites']],
  ['a write that the ledger lacks', { fencedWrite: [{ value: 10 }] }, ['fencedWrites']],
];

const charges = (times: number[], more = {}) =>
  times.map((from) => ({ name: 'a', rate: 2, per: 100, from, until: from + 1, ...more }));

const rates: Case[] = [
  ['a full window', { charge: charges([0, 10, 100, 110]) }, []],
  ['a crowd at the edge of a window', { charge: charges([0, 90, 110, 120]) }, ['rate']],
  [
    'a slow call that may have been charged later',
    { charge: [...charges([0, 10]), ...charges([20], { until: 150 })] },
    [],
  ],
  ['a burst, then the rate', { charge: charges([0, 0, 0, 50, 100], { burst: 3 }) }, []],
  ['too large a burst', { charge: charges([0, 0, 0, 10], { burst: 3 }) }, ['rate']],
  ['a steady excess', { charge: charges([0, 30, 60, 90, 120, 150, 180, 210], { burst: 3 }) }, ['rate']],
  ['a charge lost in a failover', { charge: charges([0, 50, 60]), failover: crash(0, 5) }, ['rate?']],
  ['more than a failover explains', { charge: charges([0, 50, 60, 70]), failover: crash(0, 5) }, ['rate']],
];

const gate = (count: number, countDown: object[], failover: object[] = []) => ({
  latchSet: [{ name: 'a', count: 2, from: 0, until: 1 }],
  countDown: countDown.map((call) => ({ name: 'a', ...call })),
  latchSeen: [{ name: 'a', count, from: 50, until: 51 }],
  failover,
});
const counted = { from: 10, until: 11 };

const latches: Case[] = [
  ['a countDown without an answer that counted', gate(0, [counted, { from: 20 }]), []],
  ['a countDown without an answer that did not', gate(1, [counted, { from: 20 }]), []],
  ['a latch that opened early', gate(0, [counted, { from: 60 }]), ['latch']],
  ['a latch that opened early in a failover', gate(0, [counted], crash(5, 55)), ['latch']],
  ['a new count lost in a failover', gate(0, [counted], crash(0, 5)), ['latch']],
  ['a missed countDown', gate(2, [counted]), ['latch']],
  ['a countDown lost in a failover', gate(2, [counted], crash(5, 15)), ['latch?']],
];

const read = (version: number, from: number, failover: object[] = []) => ({
  cacheWrite: [
    { key: 'a', version: 2, at: 10 },
    { key: 'a', version: 1, at: 11 },
    { key: 'b', version: 9, at: 0 },
  ],
  cacheRead: [{ key: 'a', version, from, until: 30 }],
  failover,
});

const reads: Case[] = [
  ['a fresh read', read(2, 20), []],
  ['an old read that began before the write returned', read(1, 9), []],
  ['a stale read', read(1, 20), ['freshReads']],
  ['a stale read in a crash', read(1, 20, crash(0, 40)), ['freshReads']],
  ['a hit on a replaced master', read(1, 20, split(0, 40)), ['freshReads?']],
];

const spaces = (free: number, state: string, more = {}) => ({
  end: end({ semaphores: [{ name: 'a', free, capacity: 3 }] }),
  loan: [{ name: 'a', state, from: 10, until: 11, by: 'w1' }],
  ...more,
});

const endings: Case[] = [
  ['no final state', { end: [] }, ['leaks']],
  ['a lock left held', { end: end({ held: ['a'] }) }, ['leaks']],
  ['a key without expiry', { end: end({ immortalKeys: ['a'] }) }, ['leaks']],
  ['every permit back', spaces(3, 'returned'), []],
  ['a permit never released', spaces(2, 'open'), []],
  ['a permit that vanished', spaces(2, 'returned'), ['leaks']],
  ['a permit kept by a failed acquire', spaces(2, 'acquireFailed'), ['leaks']],
  ['the same when its process died', spaces(2, 'acquireFailed', { kill: [{ victim: 'w1', at: 20 }] }), []],
  ['the same when another died', spaces(2, 'acquireFailed', { kill: [{ victim: 'w2', at: 20 }] }), ['leaks']],
  ['a release lost in a failover', spaces(2, 'returned', { failover: crash(0, 20) }), ['leaks?']],
  ['more permits gone than it explains', spaces(1, 'returned', { failover: crash(0, 20) }), ['leaks']],
  ['a permit gained, even in a failover', spaces(4, 'returned', { failover: split(0, 20) }), ['leaks']],
  ['an unexplained error', { surprise: [{ message: 'TypeError' }] }, ['surprises']],
];

const outage = (from, until) => ({ fault: 'slot moved', from, until });
const witnessed = (...times: number[]) => times.map((at) => ({ name: 'a', at }));
const healed = [{ fault: 'links cut', at: 1000 }];

const blockages: Case[] = [
  ['a grant soon after a fault', { outage: [outage(1, 60_000)], witnessed: witnessed(0, 62_000) }, []],
  ['a grant long after it', { outage: [outage(1, 1000)], witnessed: witnessed(0, 9000) }, ['availability']],
  [
    'the same with a fault between',
    { outage: [outage(1, 1000), outage(2000, 8000)], witnessed: witnessed(0, 9000) },
    [],
  ],
  [
    'no grant ever again',
    { outage: [outage(1, 1000)], witnessed: witnessed(0), step: [{ at: 9000 }] },
    ['availability'],
  ],
  ["a worker's name taken in time", { healed, hold: [hold(0, 1), hold(9000, 9001)] }, []],
  ["a worker's name taken too late", { healed, hold: [hold(0, 1), hold(30_000, 30_001)] }, ['availability']],
];

describe.each(Object.entries({ holds, rates, latches, reads, endings, blockages }))(
  'the checker on %s',
  (_, cases) => {
    test.each(cases)('%s', (_what, history, rules) => expect(broken(history)).toEqual(rules));
  },
);

test('every workload must succeed among the faults and after them', () => {
  const steps = (early: string, late: string) => ({
    calm: [{ at: 10 }],
    step: [
      { workload: 'lock', outcome: early, at: 5 },
      { workload: 'lock', outcome: late, at: 15 },
    ],
  });
  expect(broken(steps('ok', 'ok'), ['lock'])).toEqual([]);
  expect(broken(steps('refused', 'ok'), ['lock'])).toEqual(['progress']);
  expect(broken(steps('ok', 'LOCK_LOST'), ['lock'])).toEqual(['progress']);
  expect(broken(steps('ok', 'ok'), ['lock', 'latch'])).toEqual(['progress']);
});

test('the seed decides the schedule', () => {
  const plan = (seed: string) => planWorkerFaults(new Random(seed), 4, 10_000);
  expect(plan('1')).toEqual(plan('1'));
  expect(plan('1')).not.toEqual(plan('2'));
});

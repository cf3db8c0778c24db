import { SLOWLOG_FLOOR } from '../harness/server.mjs';

export const METRICS = {
  rate: { heading: 'Operations/s', unit: '/s', higherIsBetter: true },
  roundTrips: { heading: 'Round trips', unit: '' },
  p99Wait: { heading: 'p99 wait, ms', unit: ' ms' },
  longestWait: { heading: 'Longest wait, ms', unit: ' ms' },
  smallestShare: { heading: 'Smallest share, %', unit: '%', higherIsBetter: true },
  largestShare: { heading: 'Largest share, %', unit: '%' },
  section: { heading: 'Section, ms', unit: ' ms' },
  delay: { heading: 'Added delay, ms', unit: ' ms' },
  proxyCpu: { heading: 'Proxy CPU, %', unit: '%' },
  handoff: { heading: 'Median delay, ms', unit: ' ms' },
  recovery: { heading: 'Time to entry, ms', unit: ' ms' },
  overrun: { heading: 'Latest end after waitTime, ms', unit: ' ms' },
  stillWaiting: { heading: 'Never ended', unit: '' },
  failed: { heading: 'Ended in an error', unit: '' },
  longestStall: { heading: 'Longest event-loop stall, ms', unit: ' ms' },
  commands: { heading: 'Commands/s', unit: '/s' },
  staleReads: { heading: 'Stale, %', unit: '%' },
  reads: { heading: 'Cases', unit: '' },
  nearPut: { heading: 'Put, ms', unit: ' ms' },
  plainPut: { heading: 'With no copies, ms', unit: ' ms' },
  addedTrips: { heading: 'Added round trips', unit: '' },
  plainEvictTrips: { heading: 'Round trips of an eviction with no copies', unit: '' },
  inARow: { heading: '100 reads in a row, ms', unit: ' ms' },
  batch: { heading: '100 keys, ms', unit: ' ms' },
  speedUp: { heading: 'Times as fast', unit: '×', higherIsBetter: true },
  thousandKeys: { heading: '1,000 keys, ms', unit: ' ms' },
  tenThousandKeys: { heading: '10,000 keys, ms', unit: ' ms' },
  growth: { heading: 'Times as long', unit: '×' },
  lost: { heading: 'Lost', unit: '' },
  heapBytes: { heading: 'Heap bytes each', unit: ' B' },
  redisBytes: { heading: 'Redis bytes each', unit: ' B' },
  redisCpu: { heading: 'Redis CPU, µs/op', unit: ' µs' },
  redisCpuHeld: { heading: 'Redis CPU, µs/s each', unit: ' µs/s' },
  longestScript: { heading: 'Longest script, ms', unit: ' ms' },
};

export const formatNumber = (value) =>
  value.toLocaleString('en', {
    maximumSignificantDigits: 3,
    maximumFractionDigits: 3,
    roundingPriority: 'lessPrecision',
  });

export function formatMetric(metric, value) {
  return metric === 'longestScript' && value < SLOWLOG_FLOOR ? `< ${SLOWLOG_FLOOR}` : formatNumber(value);
}

import type { Attributes, Histogram, Meter } from '@opentelemetry/api';
import type { CacheEvent, CallEvent } from '../../core/events.js';
import { attributesOf, clientOf, type Listeners } from './listeners.js';

/** The SDK's default buckets are made for milliseconds. */
const BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

export function metricListeners(meter: Meter): Listeners {
  const seconds = (name: string, description: string): Histogram =>
    meter.createHistogram(name, { description, unit: 's', advice: { explicitBucketBoundaries: BUCKETS } });
  const acquisitions = seconds('redisson.acquire.duration', 'Time until a call proceeded or gave up');
  const holds = seconds('redisson.hold.duration', 'Time from acquiring to releasing');
  const waiting = meter.createUpDownCounter('redisson.waiting', { description: 'Calls that are waiting' });
  const losses = meter.createCounter('redisson.lost', { description: 'Leases lost before their release' });
  const deadlocks = meter.createCounter('redisson.deadlocks', { description: 'Cycles of waits found' });
  const reads = meter.createCounter('redisson.cache.reads', { description: 'Cache hits and misses' });
  const stale = meter.createCounter('redisson.cache.stale', { description: 'Expired values served' });
  const refreshes = meter.createCounter('redisson.cache.refreshes', { description: 'Background loads' });

  /** Every wait ends in `acquired` or `refused`, which takes it out. */
  const waits = new Set<number>();
  const settle = (event: CallEvent & { waited: number }, outcome: string): void => {
    if (waits.delete(event.id)) waiting.add(-1, attributesOf(event));
    acquisitions.record(event.waited / 1000, attributesOf(event, outcome));
  };
  const cacheOf = (event: CacheEvent): Attributes => ({ ...clientOf(event), 'redisson.cache': event.cache });
  const read = (event: CacheEvent & { near?: true }, outcome: string): void =>
    reads.add(1, {
      ...cacheOf(event),
      'redisson.outcome': outcome,
      ...(event.near && { 'redisson.near': true }),
    });

  return {
    'nestjs-redisson:wait': (event) => {
      waits.add(event.id);
      waiting.add(1, attributesOf(event));
    },
    'nestjs-redisson:acquired': (event) => settle(event, 'acquired'),
    'nestjs-redisson:refused': (event) => settle(event, event.reason),
    'nestjs-redisson:released': (event) => holds.record(event.held / 1000, attributesOf(event)),
    'nestjs-redisson:lost': (event) => losses.add(1, attributesOf(event)),
    'nestjs-redisson:deadlock': (event) =>
      deadlocks.add(1, { ...clientOf(event), 'redisson.rejected': event.rejected }),
    'nestjs-redisson:cache-hit': (event) => read(event, 'hit'),
    'nestjs-redisson:cache-miss': (event) => read(event, 'miss'),
    'nestjs-redisson:cache-stale': (event) => stale.add(1, cacheOf(event)),
    'nestjs-redisson:cache-refresh': (event) =>
      refreshes.add(1, { ...cacheOf(event), 'redisson.outcome': 'error' in event ? 'failed' : 'loaded' }),
  };
}

import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { context, SpanStatusCode } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import {
  AggregationTemporality,
  InMemoryMetricExporter,
  MeterProvider,
  PeriodicExportingMetricReader,
} from '@opentelemetry/sdk-metrics';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { Locked, RedissonModule } from 'nestjs-redisson';
import { instrumentRedisson } from 'nestjs-redisson/opentelemetry';
import { events } from '../../lib/core/events.js';
import { keepNear, nearOptions } from '../cache/near-support.js';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();

describe('events', () => {
  let seen: [string, Record<string, unknown>][];
  const channels = ['wait', 'acquired', 'released', 'lost', 'refused', 'cache-hit', 'cache-miss'];
  const listener = (event, channel) => void seen.push([channel.split(':')[1], event]);
  const order = () => seen.map(([channel]) => channel);

  beforeEach(() => {
    seen = [];
    for (const channel of channels) subscribe(`nestjs-redisson:${channel}`, listener);
  });
  afterEach(() => {
    for (const channel of channels) unsubscribe(`nestjs-redisson:${channel}`, listener);
  });

  test('follow a call that waits for another process, under one id', async () => {
    const holder = await redis.spawn('operations/jobs.js');
    holder.start('hold', 'order:1');
    await holder.event('held');
    const done = redis
      .client()
      .getLock('order:1')
      .withLock(() => {}, { label: 'order' });
    await until(() => seen.length > 0);
    holder.signal('release');
    await done;

    const call = { id: seen[0]![1].id, kind: 'lock', name: 'order:1', label: 'order' };
    expect(seen).toEqual([
      ['wait', call],
      ['acquired', { ...call, waited: expect.any(Number) }],
      ['released', { ...call, held: expect.any(Number) }],
    ]);
  });

  test('say why a call was refused, and why a hold was lost', async () => {
    const lock = redis.client().getLock('order');
    await lock.lock();
    await lock.tryLock();
    await lock.lock({ signal: AbortSignal.abort() }).catch(() => {});
    await lock.forceUnlock();

    expect(seen.slice(1).map(([channel, { reason }]) => [channel, reason])).toEqual([
      ['refused', 'busy'],
      ['refused', 'aborted'],
      ['lost', 'it was force-unlocked'],
    ]);
  });

  test("cover limiters and the cache, but not the cache's own locks", async () => {
    const client = redis.client();
    const limiter = client.getRateLimiter('api', { rate: 1, per: '1h' });
    await limiter.tryAcquire();
    await limiter.tryAcquire();
    const cache = client.getCache('products', { ttl: '1m' });
    await cache.getOrLoad(7, () => 1);
    await cache.putAfter(7, () => 2);
    await cache.get(7);

    expect(order()).toEqual(['acquired', 'refused', 'cache-miss', 'cache-hit']);
    expect(seen[0]![1].kind).toBe('rate-limiter');
    expect(seen[3]![1]).toEqual({ cache: 'products', key: '7' });
  });
});

describe('OpenTelemetry', () => {
  let spans: InMemorySpanExporter, exporter: InMemoryMetricExporter;
  let tracerProvider: BasicTracerProvider, meterProvider: MeterProvider, stop: () => void;
  let started: number;

  beforeEach(() => {
    context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
    spans = new InMemorySpanExporter();
    exporter = new InMemoryMetricExporter(AggregationTemporality.CUMULATIVE);
    started = 0;
    const counting = { onStart: () => started++, onEnd() {}, async forceFlush() {}, async shutdown() {} };
    tracerProvider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans), counting] });
    meterProvider = new MeterProvider({ readers: [new PeriodicExportingMetricReader({ exporter })] });
    stop = instrumentRedisson({ tracerProvider, meterProvider });
  });
  afterEach(async () => {
    stop();
    context.disable();
    await meterProvider.shutdown();
  });

  async function points(name: string) {
    await meterProvider.forceFlush();
    const { metrics } = exporter.getMetrics().at(-1)!.scopeMetrics[0]!;
    return metrics.find(({ descriptor }) => descriptor.name === name)?.dataPoints;
  }

  test("labels by key template, never by key, within the caller's trace", async () => {
    @Injectable()
    class Orders {
      @Locked('order:#{0}')
      async pay(_id: string) {}
    }
    const app = await Test.createTestingModule({
      imports: [RedissonModule.forRoot(redis.options)],
      providers: [Orders],
    }).compile();
    const request = await tracerProvider.getTracer('test').startActiveSpan('request', async (span) => {
      await app.get(Orders).pay('customer-a');
      await app.get(Orders).pay('customer-b');
      return span.spanContext();
    });
    await app.close();

    const finished = spans.getFinishedSpans();
    const steps = ['acquire order:#{0}', 'hold order:#{0}'];
    expect(finished.map(({ name }) => name)).toEqual([...steps, ...steps]);
    for (const span of finished) expect(span.parentSpanContext?.spanId).toBe(request.spanId);
    expect(await points('redisson.hold.duration')).toMatchObject([
      { attributes: { 'redisson.kind': 'lock', 'redisson.label': 'order:#{0}' }, value: { count: 2 } },
    ]);
    const exported = [finished.map(({ attributes, status }) => [attributes, status]), exporter.getMetrics()];
    expect(JSON.stringify(exported)).not.toContain('customer-');
  });

  test('counts waiters, and backdates a span over the wait', async () => {
    const lock = redis.client().getLock('order');
    await lock.lock();
    const abort = new AbortController();
    const waiting = lock.lock({ signal: abort.signal }).catch(() => {});
    await until(async () => (await points('redisson.waiting'))?.[0]!.value === 1);
    await lock.tryLock({ waitTime: 200 });
    abort.abort();
    await waiting;

    expect(await points('redisson.waiting')).toMatchObject([{ value: 0 }]);
    const outcomes = (await points('redisson.acquire.duration'))!.map(
      ({ attributes }) => attributes['redisson.outcome'],
    );
    expect(outcomes).toEqual(['acquired', 'busy', 'aborted']);
    const [seconds, nanos] = spans.getFinishedSpans()[1]!.duration;
    expect(seconds + nanos / 1e9).toBeGreaterThan(0.19);
  });

  test('marks a lost hold, and leaves no span open for one that is never released', async () => {
    const client = redis.client();
    const lock = client.getLock('lost');
    await expect(lock.withLock(() => lock.forceUnlock())).rejects.toMatchObject({ code: 'LOCK_LOST' });
    await client.getLock('forgotten').lock();

    expect(spans.getFinishedSpans().map(({ name, status }) => [name, status.code])).toEqual([
      ['acquire lock', SpanStatusCode.UNSET],
      ['lost lock', SpanStatusCode.ERROR],
      ['hold lock', SpanStatusCode.ERROR],
      ['acquire lock', SpanStatusCode.UNSET],
    ]);
    expect(started).toBe(4);
    expect(await points('redisson.lost')).toMatchObject([{ value: 1 }]);
  });

  test('tells named clients apart', async () => {
    for (const client of [redis.client(), redis.client({ name: 'second' })]) {
      await client.getLock('a').withLock(() => {});
      await client.getCache('products', { ttl: '1m' }).get(1);
    }
    const clientOf = ({ attributes }) => attributes['redisson.client'];
    for (const metric of ['acquire.duration', 'hold.duration', 'cache.reads'])
      expect((await points(`redisson.${metric}`))!.map(clientOf)).toEqual([undefined, 'second']);
    expect(spans.getFinishedSpans().map(clientOf)).toEqual([undefined, undefined, 'second', 'second']);
  });

  test('names the client of a deadlock', async () => {
    const client = redis.client({ name: 'second', onDeadlock: 'reject' });
    const cross = (first, second) =>
      client.getLock(first).withLock(async () => {
        await until(() => redis.admin.exists(second));
        await client.getLock(second).withLock(() => {});
      });
    await Promise.allSettled([cross('a', 'b'), cross('b', 'a')]);
    expect(await points('redisson.deadlocks')).toMatchObject([
      { attributes: { 'redisson.client': 'second' } },
    ]);
  });

  test('tells near hits from hits in Redis', async () => {
    await keepNear(redis.client().getCache('products', nearOptions()), 'key', 1);
    const reads = (await points('redisson.cache.reads'))!;
    expect(
      reads.map(({ attributes }) => [attributes['redisson.outcome'], attributes['redisson.near']]),
    ).toEqual([
      ['miss', undefined],
      ['hit', undefined],
      ['hit', true],
    ]);
  });

  test('counts stale answers and refreshes', async () => {
    const cache = redis.client().getCache('products', { ttl: '1h', staleIfError: '1h', refreshAhead: '1m' });
    await cache.getOrLoad(1, () => 'old');
    await redis.admin.pexpire(cache.redisKey(1), 3_600_000 + 50_000);
    await cache.getOrLoad(1, () => 'new');
    expect(await until(() => points('redisson.cache.refreshes'))).toMatchObject([
      { attributes: { 'redisson.cache': 'products', 'redisson.outcome': 'loaded' }, value: 1 },
    ]);
    await redis.admin.pexpire(cache.redisKey(1), 50_000);
    expect(await cache.getOrLoad(1, () => Promise.reject(new Error('down')))).toBe('new');
    expect(await points('redisson.cache.stale')).toMatchObject([
      { attributes: { 'redisson.cache': 'products' }, value: 1 },
    ]);
  });

  test('counts cache reads and deadlocks without their keys, and lets go of the channels', async () => {
    const cache = redis.client().getCache('products', { ttl: '1m' });
    for (const key of [1, 1, 1]) await cache.getOrLoad(key, () => key);
    events.deadlock.publish({ cycle: ['a', 'b'], rejected: true });

    const counts = async (name) => (await points(name))!.map(({ attributes, value }) => [attributes, value]);
    expect(await counts('redisson.cache.reads')).toEqual([
      [{ 'redisson.cache': 'products', 'redisson.outcome': 'miss' }, 1],
      [{ 'redisson.cache': 'products', 'redisson.outcome': 'hit' }, 2],
    ]);
    expect(await counts('redisson.deadlocks')).toEqual([[{ 'redisson.rejected': true }, 1]]);
    stop();
    expect(Object.values(events).filter((channel) => channel.hasSubscribers)).toEqual([]);
  });
});

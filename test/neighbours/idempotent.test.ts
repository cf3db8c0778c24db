import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';
import { NESTS, usePrograms } from './programs.js';

const redis = useRedis('standalone');
const uploads = mkdtempSync(join(tmpdir(), 'uploads-'));
afterAll(() => rmSync(uploads, { recursive: true }));

interface Request {
  key?: string | null;
  body?: unknown;
  headers?: Record<string, string>;
  method?: string;
  signal?: AbortSignal;
}

async function send(url: string, { key = 'key', body = {}, headers, method = 'POST', signal }: Request = {}) {
  const isForm = body instanceof FormData;
  const response = await fetch(url, {
    method,
    signal,
    redirect: 'manual',
    headers: {
      ...(!isForm && { 'content-type': 'application/json' }),
      ...(key !== null && { 'idempotency-key': key }),
      ...headers,
    },
    body: isForm ? body : JSON.stringify(body),
  });
  const text = Buffer.from(await response.arrayBuffer()).toString('latin1');
  const replayed = response.headers.get('idempotent-replayed') === 'true';
  return { status: response.status, text, replayed, headers: Object.fromEntries(response.headers) };
}

const refusal = (status: number, code: string) => ({ status, text: expect.stringContaining(`"${code}"`) });
const runs = async () => Number(await redis.admin.get('runs'));
const started = (count = 1) => until(async () => (await runs()) >= count);
const open = () => redis.admin.set('gate', 1);
const GATED = { body: { gate: 'gate' } };

describe.each(NESTS)('on Nest $version', (nest) => {
  const run = usePrograms(nest, { keep: true });

  describe.each(['express', 'fastify'])('with %s', (platform) => {
    const replicas: ReturnType<typeof run>[] = [];
    let urls: string[];
    const start = (index: number, url: string) =>
      (replicas[index] = run('idempotent', { url, witnessUrl: redis.topology.url, platform, uploads })).line(
        'http',
      );
    const a = (path: string, request?: Request) => send(`${urls[0]}/${path}`, request);
    const b = (path: string, request?: Request) => send(`${urls[1]}/${path}`, request);
    /** Repeats until the answer no longer asks for that. */
    const settled = (path: string, request?: Request) =>
      until(
        async () => {
          const answer = await b(path, request);
          return !answer.headers['retry-after'] && answer;
        },
        { timeout: 20_000 },
      );

    beforeAll(async () => {
      urls = await Promise.all([start(0, redis.topology.url), start(1, redis.topology.url)]);
    });
    afterAll(() => replicas.forEach(({ child }) => child.kill('SIGKILL')));

    it("replays the serialized body, the status and the handler's headers, but no cookie", async () => {
      const [first, repeat] = [await a('orders'), await b('orders')];
      const shared = {
        location: '/orders/1',
        'x-static': 'yes',
        'content-type': first.headers['content-type'],
      };
      expect(first).toMatchObject({ status: 201, text: '{"id":1}', replayed: false, headers: shared });
      expect(repeat).toMatchObject({ status: 201, text: '{"id":1}', replayed: true, headers: shared });
      expect([first, repeat].map(({ headers }) => headers['set-cookie'])).toEqual([
        'session=secret',
        undefined,
      ]);
      expect(repeat.headers['x-request-id']).toMatch(`${replicas[1]!.child.pid} `);
      expect(await runs()).toBe(1);
    });

    it.each<[string, number, string, Record<string, string>]>([
      ['own-response', 202, '\x00\xff\x01', { 'x-run': '1' }],
      ['node-response', 201, '\xc3\xa91', { 'x-run': '1' }],
      ['wrapped', 201, '{"data":1}', {}],
      ['redirect', 303, expect.any(String) as never, { location: '/orders/1' }],
      ['fails/402', 402, '{"run":"1"}', { 'x-stock': '0' }],
      ['fails/404', 404, '{"statusCode":404,"message":"run 1"}', {}],
      ['retried', 201, '{"id":2}', {}],
      ['text/5000', 201, '1'.padEnd(5000), {}],
    ])('replays /%s', async (path, status, text, headers) => {
      expect(await a(path)).toMatchObject({ status, text, headers, replayed: false });
      expect(await b(path)).toMatchObject({ status, text, headers, replayed: true });
      if (path === 'wrapped') await until(async () => (await redis.admin.get('finalized')) === '2');
    });

    it('keeps a key apart by method, path and caller', async () => {
      const requests: [string, Request?][] = [
        ['orders'],
        ['orders', { method: 'PUT' }],
        ['carts/1'],
        ['carts/2'],
        ['orders', { headers: { 'x-user': '{"id":1}' } }],
        ['orders', { headers: { 'x-user': '{"sub":"2"}' } }],
        ['orders', { headers: { authorization: 'Bearer a' } }],
        ['orders', { headers: { authorization: 'Bearer b' } }],
        ['orders', { headers: { cookie: 'session=a' } }],
        ['optional', { headers: { 'x-tenant': 'a' } }],
        ['optional', { headers: { 'x-tenant': 'b' } }],
      ];
      for (const request of requests) expect(await a(...request)).toMatchObject({ replayed: false });
      for (const request of requests) expect(await b(...request)).toMatchObject({ replayed: true });
      const renewed = { headers: { 'x-user': '{"id":1}', authorization: 'Bearer new' } };
      expect(await b('orders', renewed)).toMatchObject({ replayed: true, text: '{"id":5}' });
      expect(await runs()).toBe(requests.length);
    });

    it('runs guards before a replay', async () => {
      await a('orders');
      expect(await b('orders', { headers: { 'x-banned': '1' } })).toMatchObject({
        status: 403,
        replayed: false,
      });
    });

    it('answers 409 with Retry-After while the first runs', async () => {
      const first = a('orders', GATED);
      await started();
      for (const replica of [a, b]) {
        expect(await replica('orders', GATED)).toMatchObject({
          ...refusal(409, 'IDEMPOTENCY_KEY_IN_USE'),
          headers: { 'retry-after': '1' },
        });
      }
      await open();
      expect([(await first).status, await runs()]).toEqual([201, 1]);
    });

    it('compares bodies and queries by content', async () => {
      const body = { amount: 1, to: { name: 'a', tags: [1, 2] } };
      await a('orders?x=1&y=2', { body });
      expect(
        await b('orders?y=2&x=1', { body: { to: { tags: [1, 2], name: 'a' }, amount: 1 } }),
      ).toMatchObject({
        replayed: true,
      });
      for (const answer of [
        await b('orders?x=1&y=2', { body: { ...body, amount: '1' } }),
        await b('orders?x=1&y=2', { body: { ...body, to: { name: 'a', tags: [2, 1] } } }),
        await b('orders?x=1&y=3', { body }),
      ])
        expect(answer).toMatchObject(refusal(422, 'IDEMPOTENCY_KEY_REUSED'));
      expect(await runs()).toBe(1);
    });

    it('compares uploads by content, and refuses one that nothing has read', async () => {
      const form = (content: string) => {
        const body = new FormData();
        body.set('scan', new Blob([content]), 'scan.txt');
        return { body };
      };
      expect([(await a('orders', form('one'))).status, await runs()]).toEqual([415, 0]);
      if (platform === 'fastify' && nest.version === 11) return;
      for (const path of ['upload', 'upload-to-disk']) {
        expect(await a(path, form('one'))).toMatchObject({ status: 201, replayed: false });
        expect(await b(path, form('one'))).toMatchObject({ status: 201, replayed: true });
        expect(await b(path, form('two'))).toMatchObject({ status: 422 });
      }
    });

    it('answers 400 to a missing or bad key, unless none is required', async () => {
      expect(await a('orders', { key: null })).toMatchObject(refusal(400, 'IDEMPOTENCY_KEY_MISSING'));
      for (const key of ['', '""', '"open', '"a", "b"', 'k'.repeat(256)])
        expect(await a('orders', { key })).toMatchObject(refusal(400, 'IDEMPOTENCY_KEY_INVALID'));
      expect(await runs()).toBe(0);
      for (const text of ['{"id":1}', '{"id":2}'])
        expect(await a('optional', { key: null })).toMatchObject({ text });
    });

    it('takes a key quoted or bare, and stores neither it nor a credential', async () => {
      const key = 'private {a}:* %s <b> "q" \\'.padEnd(255, 'k');
      const headers = { authorization: 'Bearer private', cookie: 'session=private' };
      await a('orders', { key, headers, body: { password: 'private' } });
      const quoted = { key: JSON.stringify(key), headers, body: { password: 'private' } };
      expect(await b('orders', quoted)).toMatchObject({ replayed: true });
      const [record, ...others] = await redis.keys('*idempotent*');
      const stored = Buffer.from(
        (await redis.admin.get(record!))!.replace('typed:', ''),
        'base64',
      ).toString();
      expect(stored).toContain('/orders/1');
      expect([record, ...others, stored].join()).not.toMatch(/private|secret/);
      expect(await redis.admin.ttl(record!)).toBeGreaterThan(86_000);
    });

    it.each([500, 503, 409, 429])('runs again after a %d', async (status) => {
      for (const replica of [a, b]) {
        expect(await replica(`fails/${status}`)).toMatchObject({ status, replayed: false });
        expect(await replica('own-response', { body: { status } })).toMatchObject({
          status,
          replayed: false,
        });
        // Such a handler may wait for its response to leave, which then precedes the release.
        await until(async () => (await redis.keys('*idempotent*')).length === 0);
      }
      expect(await runs()).toBe(4);
    });

    it.each([
      ['stream', 'run 1'],
      ['text/20000', '1'.padEnd(20_000)],
    ])('sends /%s, and answers its repeat with 409', async (path, text) => {
      const request = { headers: { 'accept-encoding': 'identity' } };
      expect(await a(path, request)).toMatchObject({ status: 201, text });
      expect(await settled(path, request)).toMatchObject(refusal(409, 'RESULT_UNAVAILABLE'));
      expect(await runs()).toBe(1);
    });

    it('finishes and records the work of callers who disconnect, also while it waits for a lock', async () => {
      const client = redis.client();
      const hold = await client.getLock('stock').lock();
      const request = { body: { gate: 'gate', lock: 'stock' } };
      const leaving = new AbortController();
      const paths = ['orders', 'own-response', 'stream', 'wrapped'];
      const calls = paths.map((path) => a(path, { ...request, signal: leaving.signal }).catch(() => {}));
      await started(4);
      leaving.abort();
      await Promise.all(calls);
      await a('orders', { key: null });
      await open();
      await until(async () => (await client.inspect('stock')).waiting > 0);
      await hold.release();
      expect(await settled('orders', request)).toMatchObject({ status: 201, replayed: true });
      expect(await settled('own-response', request)).toMatchObject({ status: 202, replayed: true });
      expect(await settled('stream', request)).toMatchObject(refusal(409, 'RESULT_UNAVAILABLE'));
      expect(await settled('wrapped', request)).toMatchObject({
        status: 201,
        replayed: true,
        text: expect.stringMatching(/^{"data":\d}$/),
      });
      expect(await runs()).toBe(4);
    });

    it('never runs again what an interceptor stopped waiting for', async () => {
      expect(await a('impatient', GATED)).toMatchObject({ status: 408 });
      expect(await b('impatient', GATED)).toMatchObject(refusal(409, 'IDEMPOTENCY_KEY_IN_USE'));
      await open();
      await until(async () => (await b('impatient', GATED)).text.includes('RESULT_UNAVAILABLE'));
      expect(await runs()).toBe(1);
    });

    it('makes one order of 1,000 concurrent repeats', async () => {
      const answers = await Promise.all(
        Array.from({ length: 1000 }, (_, index) => (index % 2 ? a : b)('orders')),
      );
      expect(answers.filter(({ status, text }) => status !== 409 && text !== '{"id":1}')).toEqual([]);
      expect(answers.filter(({ status, replayed }) => status === 201 && !replayed)).toHaveLength(1);
      expect(await runs()).toBe(1);
    });

    it('has logged no error so far, but for the stream whose caller left', () => {
      const errors = replicas.flatMap((replica) => replica.lines('error'));
      expect(errors.filter((line) => !line.includes('Premature close'))).toEqual([]);
    });

    it('refuses a caller whom it cannot tell from others', async () => {
      expect(await a('orders', { headers: { 'x-user': '{"name":"a"}' } })).toMatchObject({ status: 500 });
      expect(await a('optional')).toMatchObject({ status: 500 });
      expect(await replicas[0]!.line('error InvalidArgumentError')).toMatch(
        /Shop.create cannot tell.*`caller`/,
      );
      expect(await runs()).toBe(0);
    });

    it('runs a retry after kill -9, once the lock is free', async () => {
      const first = a('orders', GATED).catch(() => 'cut');
      await started();
      replicas[0]!.child.kill('SIGKILL');
      expect(await first).toBe('cut');
      await open();
      expect(await settled('orders', GATED)).toMatchObject({
        status: 201,
        text: '{"id":2}',
        replayed: false,
      });
    });

    it('answers 503 while Redis is unavailable, and does not run the handler', async () => {
      const proxy = await redis.proxy();
      urls[0] = await start(0, proxy.url);
      await proxy.stop();
      expect(await a('orders')).toMatchObject(refusal(503, 'REDIS_UNAVAILABLE'));
      expect(await runs()).toBe(0);
    });
  });
});

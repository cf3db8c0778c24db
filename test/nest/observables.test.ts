import { expect, it } from '@jest/globals';
import { Locked, LockLostError, LockNotAcquiredError, RateLimited } from 'nestjs-redisson';
import {
  firstValueFrom,
  lastValueFrom,
  Observable,
  of,
  range,
  Subject,
  tap,
  throwError,
  toArray,
} from 'rxjs';
import { until } from '../support/until.js';
import { heldName, useApps } from './apps.js';

const { redis, service } = useApps();

class Feed {
  calls = 0;

  @Locked('feed')
  stream<T>(source: Observable<T>): Observable<T> {
    this.calls++;
    return source;
  }

  @RateLimited(1, { observable: true })
  @Locked('feed', { waitTime: 0 })
  inferred() {
    return of(heldName());
  }

  @Locked('feed')
  undeclared<T>(source: Observable<T>) {
    return source;
  }

  @Locked('feed')
  async promised<T>(source: Observable<T>) {
    return source;
  }
}

const isLocked = async () => (await redis.admin.exists('feed')) === 1;

it('guards each subscription, from its start until it completes', async () => {
  const feed = await service(Feed);
  const source = new Subject<number>();
  const stream = feed.stream(source);
  expect([await isLocked(), feed.calls]).toEqual([false, 0]);
  const values = lastValueFrom(stream.pipe(toArray()));
  await until(() => source.observed);
  source.next(1);
  expect(await isLocked()).toBe(true);
  source.next(2);
  source.complete();
  expect(await values).toEqual([1, 2]);
  expect(await isLocked()).toBe(false);
  await lastValueFrom(stream.pipe(toArray()));
  expect(feed.calls).toBe(2);
});

it('releases when the stream fails', async () => {
  const own = new Error('own');
  await expect(lastValueFrom((await service(Feed)).stream(throwError(() => own)))).rejects.toBe(own);
  expect(await isLocked()).toBe(false);
});

it('stops the source and releases when unsubscribed', async () => {
  const source = new Subject();
  const subscription = (await service(Feed)).stream(source).subscribe();
  await until(() => source.observed);
  subscription.unsubscribe();
  expect(source.observed).toBe(false);
  await until(async () => !(await isLocked()));
});

it('stops a synchronous source when unsubscribed', async () => {
  let produced = 0;
  const source = range(0, 100).pipe(tap(() => produced++));
  expect(await firstValueFrom((await service(Feed)).stream(source))).toBe(0);
  expect(produced).toBe(1);
});

it('gives up the wait when unsubscribed, and never runs the method', async () => {
  const feed = await service(Feed);
  const client = redis.client();
  const hold = await client.getLock('feed').lock();
  const subscription = feed.stream(of(1)).subscribe();
  await until(async () => (await client.inspect('feed')).waiting === 1);
  subscription.unsubscribe();
  await hold.release();
  expect(await lastValueFrom(feed.stream(of(2)))).toBe(2);
  expect(feed.calls).toBe(1);
});

it('stops the source and fails when the hold is lost', async () => {
  const feed = await service(Feed, { lockWatchdogTimeout: 1500 });
  const source = new Subject();
  const ended = lastValueFrom(feed.stream(source)).catch((error: unknown) => error);
  await until(() => source.observed);
  await redis.admin.del('feed');
  expect(await ended).toBeInstanceOf(LockLostError);
  expect(source.observed).toBe(false);
});

it('takes { observable: true } on one decorator for the whole stack', async () => {
  const feed = await service(Feed);
  expect(await lastValueFrom(feed.inferred())).toBe('feed');
  await redis.client().getLock('feed').lock();
  await expect(lastValueFrom(feed.inferred())).rejects.toBeInstanceOf(LockNotAcquiredError);
});

it('refuses an undeclared Observable, and names the fix', async () => {
  const feed = await service(Feed);
  await expect(feed.undeclared(of(1))).rejects.toThrow('{ observable: true }');
  await expect(feed.promised(of(1))).rejects.toThrow('without async');
  expect(() => feed.undeclared(of(1)).subscribe()).toThrow('not `import type`');
  expect(() => feed.undeclared(of(1)).pipe(toArray())).toThrow('not `import type`');
});

it('fails the stream of an object without a client', async () => {
  await expect(lastValueFrom(new Feed().stream(of(1)))).rejects.toThrow('cannot be guarded');
});

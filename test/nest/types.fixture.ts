// Only compiled. Each @ts-expect-error is itself an error if the line below it compiles.
import { applyDecorators, Get } from '@nestjs/common';
import {
  Cached,
  CacheEvict,
  CachePut,
  Locked,
  OnOneInstance,
  RateLimited,
  ReadLocked,
  WriteLocked,
} from 'nestjs-redisson';
import { Observable, of } from 'rxjs';

const PRODUCTS = { cache: 'products', ttl: '1m' };
const DATES = {
  ttl: '1m',
  codec: { encode: (date: Date) => date.toISOString(), decode: (text: string) => new Date(text) },
};
const LockedGet = () => applyDecorators(Get(), Locked('a'), RateLimited(1, { key: (id: string) => id }));

export class Accepted {
  @Locked('inventory')
  async fixed() {}

  @Locked()
  @Locked({ waitTime: '2s' })
  @OnOneInstance()
  private async derived(_id: number) {}

  @Locked('order:#{0.id}', { waitTime: '2s' })
  async template(_order: { id: number }) {
    return this.derived(1);
  }

  @Locked((from: string, to: string) => [`acct:${from}`, `acct:${to}`])
  async transfer(_from: string, _to: string, _amount: number) {}

  @Locked((order: { id: number }) => `order:${order.id}`)
  async wider(_order: { id: number; total: number }, _note?: string) {}

  @Locked('ledger', { fair: true, fenced: true })
  @ReadLocked('product:#{0}')
  @WriteLocked('product:#{0}')
  async generic<T>(value: T): Promise<T> {
    return value;
  }

  @RateLimited(10)
  @RateLimited(100, { per: '1s', key: 'tenant:#{0}', waitTime: 0 })
  @RateLimited(100, { key: (tenant: string) => tenant })
  stream(_tenant: string): Observable<number> {
    return of(1);
  }

  @Cached('#{0}', PRODUCTS)
  @CachePut((id: number) => String(id), DATES)
  @CacheEvict(['#{0}', 'all'], PRODUCTS)
  async cached(_id: number) {
    return new Date();
  }

  @LockedGet()
  async composed(_id: string) {}
}

export class Refused {
  // @ts-expect-error The caller would get a Promise.
  @Locked('a')
  synchronous(): number {
    return 1;
  }

  // @ts-expect-error The same for void.
  @RateLimited(1)
  nothing(): void {}

  // @ts-expect-error The argument is a number.
  @Locked((id: string) => id)
  async wrongType(_id: number) {}

  // @ts-expect-error There is no second argument.
  @Locked((from: string, to: string) => [from, to])
  async tooMany(_from: string) {}

  // @ts-expect-error The argument may be missing.
  @Locked((id: string) => `order:${id}`)
  async optional(_id?: string) {}

  // @ts-expect-error The argument is a number.
  @RateLimited(1, { key: (id: string) => id })
  async wrongLimitKey(_id: number) {}

  // @ts-expect-error The argument is a number.
  @Cached((id: string) => id, PRODUCTS)
  async wrongCacheKey(_id: number) {}

  // @ts-expect-error A key is text.
  @Locked((id: number) => id)
  async numericKey(_id: number) {}

  // @ts-expect-error Readers have no token.
  @ReadLocked('a', { fenced: true })
  async fencedRead() {}

  // @ts-expect-error A stream cannot be cached.
  @Cached('a', PRODUCTS)
  stream(): Observable<number> {
    return of(1);
  }
}

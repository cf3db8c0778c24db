import type { JobContext } from '../support/spawn.js';

const HOUR = { ttl: '1h' };

const HUGE = {
  'an 8 MB Buffer': () => Buffer.alloc(8_000_000),
  '8 million numbers': () => Array.from({ length: 8_000_000 }, (_, index) => index + 0.5),
  '3 million numbers after a Date': () => [new Date(), Array.from({ length: 3_000_000 }, () => 0.5)],
  'a million rows': () => Array.from({ length: 1_000_000 }, (_, id) => ({ id })),
  'a sparse array': () => Object.assign([], { 4_000_000_000: 1 }),
};

export async function cacheHuge({ client }: JobContext, kind: keyof typeof HUGE) {
  const [cache, value] = [client.getCache('huge', HOUR), HUGE[kind]()];
  const isReturned = (await cache.getOrLoad(kind, () => value)) === value;
  return { isReturned, isStored: (await cache.get(kind)) !== undefined };
}

class Invoice {
  constructor(readonly issuer: number) {}

  describe() {
    return this.issuer;
  }
}

/** Each resolves to the process that made the invoice. */
export async function loadInvoice({ client }: JobContext, key: string) {
  return (await client.getCache('invoices', HOUR).getOrLoad(key, () => new Invoice(process.pid))).describe();
}

export async function issueOnce({ client }: JobContext, key: string, isDeclared = false) {
  const once = client.getOnce('invoices', { ...HOUR, ...(isDeclared && { type: Invoice }) });
  return (await once.run(key, () => new Invoice(process.pid))).describe();
}

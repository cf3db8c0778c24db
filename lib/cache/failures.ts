import { messageOf, quote } from '../core/errors.js';
import { events } from '../core/events.js';
import { MISS, paceDecoding } from './codec.js';
import { type CacheParts, NOT_FOUND, type Query } from './lookup.js';

interface WithStatus {
  status?: unknown;
  statusCode?: unknown;
  response?: WithStatus;
}

/** Whether it has a 4xx status, where Nest, http-errors, axios or got put one. Such an error is no outage. */
export function is4xxError(error: unknown): boolean {
  const { status, statusCode, response } = Object(error) as WithStatus;
  const code = [status, statusCode, response?.status, response?.statusCode].find(Number.isInteger) as number;
  return code >= 400 && code < 500;
}

/** Whether two loads failed with the same error, which is then not specific to one caller. An abort always is. */
export function isSameError(one: unknown, other: unknown): boolean {
  const [first, second] = [Object(one), Object(other)] as [Error, Error];
  if (typeof first.message !== 'string' || first.name === 'AbortError') return false;
  return first.name === second.name && first.message === second.message;
}

/**
 * The values to serve in place of a load's error, or undefined unless there is one for each query. They are read
 * after the failure and checked as any hit is, so an entry that was evicted meanwhile is not among them.
 */
export async function staleValues<T>(
  { name, holds, lookup, settings }: CacheParts<T>,
  queries: readonly Query[],
  error: unknown,
): Promise<T[] | undefined> {
  const { staleIfError, values } = settings;
  if (staleIfError === undefined || is4xxError(error)) return undefined;
  const found = await Promise.all(queries.map((query) => lookup.find(query).catch(() => NOT_FOUND)));
  const stale: T[] = [];
  for (const { text: fresh, parsed, left = 0 } of found) {
    const text = fresh ?? (parsed && -left < staleIfError ? parsed.text : null);
    await paceDecoding(text);
    const value = values.decode(text);
    if (value === MISS) return undefined;
    stale.push(value);
  }
  for (const [index, { key }] of queries.entries()) {
    if (found[index]!.text === null)
      events.cacheStale.publish({ cache: name, key: String(key), client: holds.queues.client, error });
  }
  const warning = `The cache ${quote(name)} serves expired entries, because its loader fails. ${messageOf(error)}`;
  holds.log.warn(`stale ${name}`, warning, 60_000);
  return stale;
}

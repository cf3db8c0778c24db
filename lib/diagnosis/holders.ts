import { quote } from '../core/errors.js';
import { BARE_SIBLING, SIBLING } from '../core/holds/held-name.js';

/** Who holds a lock, as far as the id in Redis tells. */
export interface Holder {
  /** The id in Redis. Empty for a lock that is a plain string, whose value may be a secret. */
  id: string;
  client: 'nestjs-redisson' | 'java' | 'other';
  host: string | null;
  pid: number | null;
  /** Milliseconds since it was taken, by the holder's wall clock. */
  age: number | null;
}

const OUR_ID = /^([^/]*)\/(\d+)\/[\w-]{11}\/\d+(?:\/(\d+))?$/;
const JAVA_ID = /^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}:-?\d+$/;

export function parseHolder(field: string): Holder {
  const id = field.replace(/:write$/, '');
  const [, host, pid, time] = OUR_ID.exec(id) ?? [];
  if (host === undefined) {
    return { id, client: JAVA_ID.test(id) ? 'java' : 'other', host: null, pid: null, age: null };
  }
  const age = time === undefined ? null : Math.max(0, Date.now() - Number(time));
  return { id, client: 'nestjs-redisson', host, pid: Number(pid), age };
}

/** Words for the holder named in a refusal, to follow "held by". */
export function describeHolder(field: string | undefined): string {
  if (field === undefined) return 'callers who came earlier';
  if (field === SIBLING || field === BARE_SIBLING) return 'another call inside the same hold';
  const { id, client, host, pid, age } = parseHolder(field);
  if (client === 'nestjs-redisson')
    return `${quote(host!)} pid ${pid}, for ${((age ?? 0) / 1000).toFixed(1)} s`;
  if (client === 'java') return `the Java Redisson client ${id}`;
  return 'a client other than Redisson (if the key is your own data, give the lock another name)';
}

import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';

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

/** Makes ids of the form `host/pid/random/sequence[/time]`, unique across all clients. */
export class Identity {
  readonly client = `${hostname().replace(/[/#]/g, '-')}/${process.pid}/${randomBytes(8).toString('base64url')}`;
  private readonly start = `${this.client}/`;
  private sequence = 0;
  private time = 0;
  private timeText = '';

  next(): string {
    return this.start + ++this.sequence;
  }

  /** The time lets an operator see a hold's age without a second field in Java's layout. */
  nextHolder(): string {
    const time = Date.now();
    if (time !== this.time) [this.time, this.timeText] = [time, `/${time}`];
    return this.next() + this.timeText;
  }
}

export function parseHolder(field: string): Holder {
  const id = field.replace(/:write$/, '');
  const [, host, pid, time] = OUR_ID.exec(id) ?? [];
  if (host === undefined) {
    return { id, client: JAVA_ID.test(id) ? 'java' : 'other', host: null, pid: null, age: null };
  }
  const age = time === undefined ? null : Math.max(0, Date.now() - Number(time));
  return { id, client: 'nestjs-redisson', host, pid: Number(pid), age };
}

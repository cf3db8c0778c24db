import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';

/** Makes ids of the form `host/pid/random/sequence[/time]`, unique across all clients. */
export class Identity {
  readonly client = `${hostname().replace(/[/#]/g, '-')}/${process.pid}/${randomBytes(8).toString('base64url')}`;
  private sequence = 0;

  next(): string {
    return `${this.client}/${++this.sequence}`;
  }

  /** The id of a lease. The time in it lets an operator see a hold's age without a second field in Java's layout. */
  nextHolder(): string {
    return `${this.next()}/${Date.now()}`;
  }
}

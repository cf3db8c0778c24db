import type { Resource } from '../../core/holds/claim.js';
import { type Lease, REVOCATION_LIFE, type Tenure, type Terms } from '../../core/holds/lease.js';
import { takeLease } from '../../core/holds/take.js';
import type { Runtime } from '../../core/runtime.js';
import type { Call } from '../../core/waiting/call.js';
import type { Refusal, Target } from '../../core/waiting/target.js';
import { acquirePermits, releasePermits, renewPermits, revokePermits } from './permits.lua.js';

interface Want {
  readonly terms: Terms;
  readonly limit: number;
}

/** So many permits of one semaphore. Its key also names its channel and its line. */
export class PermitResource implements Resource {
  /** Nested calls share their scope's permits, so they take turns. */
  readonly exclusive = true;

  constructor(
    readonly runtime: Runtime,
    readonly name: string,
    readonly key: string,
    readonly permits: number,
    private readonly limit: number,
  ) {}

  take(call: Call, terms: Terms, reused: number): Promise<Lease | Refusal> {
    const want = { terms, limit: this.limit };
    // A top-up must not queue behind callers who are waiting for the permits that it already has.
    const line = reused === 0 ? this.key : `top-up ${this.key}`;
    return this.runtime.lines.wait(line, () => this.target(), call, want, this.permits - reused);
  }

  private target(): Target<Want, Lease> {
    const { runtime, key, name } = this;
    return {
      channels: [key],
      resource: { id: key, name, pooled: true },
      attempt: ({ call, permits, want: { terms, limit } }) =>
        takeLease(runtime, call, name, terms, (id) => [
          this.tenure(id, permits),
          runtime.transport.submit(acquirePermits, [key], [id, permits, limit, terms.duration]),
        ]),
      discard: (lease) => lease.discard(),
    };
  }

  private tenure(id: string, permits: number): Tenure {
    const { key } = this;
    const { transport, lines } = this.runtime;
    const hold = `${permits} ${id}`;
    return {
      id,
      key,
      renew: (duration) => transport.submit(renewPermits, [key], [hold, duration]),
      release: () => transport.submit(releasePermits, [key], [hold, key]),
      revoke: () => transport.run(revokePermits, [key], [id, REVOCATION_LIFE]),
      released: () => lines.find(key)?.wakeUnlessListening(),
    };
  }
}

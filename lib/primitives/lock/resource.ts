import type { Resource } from '../../core/holds/claim.js';
import type { Lease, Terms } from '../../core/holds/lease.js';
import type { Runtime } from '../../core/runtime.js';
import type { Call } from '../../core/waiting/call.js';
import type { Line } from '../../core/waiting/line.js';
import type { Refusal } from '../../core/waiting/target.js';
import { LockKeys } from './keys.js';
import { LockTarget } from './target.js';

/** How a caller queues. Each style has its own line in the process. */
export type LockStyle = 'write' | 'fair' | 'read';

const STYLES: readonly LockStyle[] = ['write', 'fair', 'read'];

/** One name of a lock, taken in one style. */
export class LockResource implements Resource {
  readonly keys: LockKeys;
  readonly key: string;
  readonly exclusive: boolean;

  /** @param handsOver Whether holds may pass between local waiters without going through Redis. */
  constructor(
    readonly runtime: Runtime,
    readonly name: string,
    readonly style: LockStyle,
    readonly handsOver: boolean,
  ) {
    this.keys = new LockKeys(runtime.keys, name);
    this.key = this.keys.main;
    this.exclusive = style !== 'read';
  }

  lineKey(style: LockStyle): string {
    return `${style} ${this.key}`;
  }

  take(call: Call, terms: Terms): Promise<Lease | Refusal> {
    const want = { resource: this, terms };
    return this.runtime.lines.wait(this.lineKey(this.style), () => new LockTarget(this), call, want);
  }

  localLines(): Line<unknown, unknown>[] {
    return STYLES.flatMap((style) => this.runtime.lines.find(this.lineKey(style)) ?? []);
  }

  wakeLocalWaiters(): void {
    if (this.runtime.lines.blocked > 0) for (const line of this.localLines()) line.wakeUnlessListening();
  }
}

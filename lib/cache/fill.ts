import { ignore } from '../core/clock.js';
import type { ActiveLease } from '../core/holds/lease.js';
import type { FillResource } from './store.js';
import { type Stamps, withStamps } from './tags.js';

/** A load whose result may be stored. */
export class Fill {
  isOpen = true;

  constructor(
    readonly resource: FillResource,
    private readonly lease: ActiveLease,
    private readonly stamps: Stamps,
    private readonly mayStore: Promise<boolean>,
  ) {}

  /** Stores nothing if `ttl` is 0. Never rejects: a value that could not be stored is only a later miss. */
  async end(text = '', ttl = 0): Promise<void> {
    const { resource, lease } = this;
    this.isOpen = false;
    if (ttl > 0 && (await this.mayStore)) resource.value = { text: withStamps(this.stamps, text), ttl };
    const ended = lease.release().catch(ignore);
    // Only the first copy carries the value. A retry after a failure just clears the marker.
    resource.value = undefined;
    return ended;
  }
}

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

  /** Stores nothing if `ttl` is 0. Resolves to whether it stored, and never rejects: that costs only a miss. */
  async end(text = '', ttl = 0): Promise<boolean> {
    const { resource, lease } = this;
    this.isOpen = false;
    if (ttl > 0 && (await this.mayStore)) resource.value = { text: withStamps(this.stamps, text), ttl };
    const hasValue = resource.value !== undefined;
    const ended = lease.release().then(
      () => hasValue,
      () => false,
    );
    // Only the first copy carries the value. A retry after a failure just clears the marker.
    resource.value = undefined;
    return ended;
  }
}

import { type Lease, REVOCATION_LIFE, type Sent, type TakeReply } from '../../core/holds/lockable.js';
import type { Keys } from '../../core/keys.js';
import type { Transport } from '../../core/redis/transport.js';
import type { Waiter } from '../../core/waiting/waiter.js';
import type { StoredPermits } from './permit-semaphore.js';
import {
  acquirePermits,
  countUsedPermits,
  releasePermits,
  renewPermits,
  revokePermits,
} from './permits.lua.js';

/** One semaphore's permits. Its key also names its wait queue and its channel. */
export class RedisPermits implements StoredPermits {
  readonly mode = 'pooled';
  readonly key: string;
  readonly queue: string;
  readonly channels: string[];

  constructor(
    private readonly transport: Transport,
    keys: Keys,
    readonly name: string,
    readonly limit: number,
  ) {
    this.key = this.queue = keys.own('permits', keys.main(name));
    this.channels = [this.key];
  }

  take({ id, permits, duration }: Lease, { call }: Waiter): Sent<TakeReply> {
    const request = this.transport.submit(acquirePermits, [this.key], [id, permits, this.limit, duration]);
    request.confirmBy = call.confirmBy;
    return request;
  }

  renew(lease: Lease, duration: number): Sent<number> {
    return this.transport.submit(renewPermits(lease), [this.key], [memberOf(lease), duration]);
  }

  release(lease: Lease): Sent<number> {
    return this.transport.submit(releasePermits, [this.key], [memberOf(lease), this.key]);
  }

  revoke({ id }: Lease): Promise<number> {
    return this.transport.run(revokePermits, [this.key], [id, REVOCATION_LIFE]);
  }

  used(): Promise<number> {
    return this.transport.run(countUsedPermits, [this.key], []);
  }
}

function memberOf({ permits, id }: Lease): string {
  return `${permits} ${id}`;
}

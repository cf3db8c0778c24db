import { type Lease, REVOCATION_LIFE } from '../../core/holds/lockable.js';
import type { Keys } from '../../core/keys.js';
import type { Transport } from '../../core/redis/transport.js';
import type { StoredPermits } from './permit-semaphore.js';
import {
  acquirePermits,
  countUsedPermits,
  releasePermits,
  renewPermits,
  revokePermits,
} from './permits.lua.js';

/** One semaphore's permits. Its key also names its wait queue and its channel. */
export function redisPermits(transport: Transport, keys: Keys, name: string, limit: number): StoredPermits {
  const key = keys.own('permits', keys.main(name));
  return {
    mode: 'pooled',
    name,
    limit,
    key,
    queue: key,
    channels: [key],
    take({ id, permits, duration }, { call }) {
      const request = transport.submit(acquirePermits, [key], [id, permits, limit, duration]);
      request.confirmBy = call.confirmBy;
      return request;
    },
    renew: (lease, duration) => transport.submit(renewPermits(lease), [key], [memberOf(lease), duration]),
    release: (lease) => transport.submit(releasePermits, [key], [memberOf(lease), key]),
    revoke: ({ id }) => transport.run(revokePermits, [key], [id, REVOCATION_LIFE]),
    used: () => transport.run(countUsedPermits, [key], []),
  };
}

function memberOf({ permits, id }: Lease): string {
  return `${permits} ${id}`;
}

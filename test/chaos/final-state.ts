import type { Redis } from 'ioredis';
import { RedissonClient } from 'nestjs-redisson';
import type { Topology } from '../support/topologies.js';
import type { Entry } from './history.js';
import { PERMITS, POOL } from './workloads/synchronizers.js';

const COUNTER_SEMAPHORE = /^spaces:/;
const LATCH = /^gate:/;

export async function readFinalState(topology: Topology, database: Redis): Promise<Omit<Entry<'end'>, 'by'>> {
  const client = new RedissonClient(topology.options);
  try {
    const held = (await client.listLocks()).map(({ name }) => name);
    const pool = client.getPermitExpirableSemaphore(POOL, { permits: PERMITS });
    if ((await pool.availablePermits()) !== PERMITS) held.push(POOL);

    const immortalKeys: string[] = [];
    const semaphores: Entry<'end'>['semaphores'] = [];
    for (const key of await topology.keys()) {
      if (COUNTER_SEMAPHORE.test(key)) {
        semaphores.push({
          name: key,
          free: await client.getSemaphore(key).availablePermits(),
          capacity: PERMITS,
        });
      } else if (!LATCH.test(key) && (await topology.admin.pttl(key)) === -1) {
        immortalKeys.push(key);
      }
    }
    return { ledger: Number(await database.get('ledger')), held, immortalKeys, semaphores };
  } finally {
    await client.close();
  }
}

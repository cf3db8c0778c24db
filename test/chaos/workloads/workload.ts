import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import type { Hold, RedissonClient } from 'nestjs-redisson';
import { clock, type HoldEntry, type Recorder } from '../history.js';
import type { Random } from '../random.js';

export const LEASE = Number(process.env.CHAOS_LEASE ?? 2000);
export const WAIT = 3000;

export interface Context {
  client: RedissonClient;
  /** Leads to a server of its own, which is short of memory and evicts keys. */
  evicting: RedissonClient;
  /** Stands for the application's database. It is another server, and no fault touches it. */
  database: Redis;
  history: Recorder;
  random: Random;
  unsafe: boolean;
}

/** One use of a primitive. False if it was refused. */
export type Step = (context: Context) => Promise<boolean>;

export type Claim = Omit<HoldEntry, 'from' | 'until'>;

export function exclusive(name: string, lease = LEASE): Claim {
  return { name, share: 1, capacity: 1, calledAt: clock(), lease };
}

/**
 * Stays for `duration`, and records for how long the hold claimed to be held. Each time is read before
 * `held` is, so a pause between the two cannot stretch the record.
 */
export async function occupy(
  history: Recorder,
  hold: Pick<Hold, 'held'>,
  claims: Claim[],
  duration: number,
): Promise<void> {
  const from = clock();
  if (!hold.held) return;
  const entries = claims.map((claim) => history.record('hold', { ...claim, from, until: from }));
  for (let time = from; time < from + duration;) {
    await sleep(Math.min(50, from + duration - time));
    time = clock();
    if (!hold.held) return;
    for (const amend of entries) amend({ until: time });
  }
}

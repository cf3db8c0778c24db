import type { Claim } from '../../core/holds/claim.js';
import { GONE } from '../../core/holds/lease.js';
import type { LockResource } from './resource.js';
import { issueToken } from './write.lua.js';

/**
 * Gives each lease a token unless it has one. Several names are then raised to the greatest, so that
 * the hold has one token, and every later holder of any of its names gets a greater one.
 */
export async function fence(claims: readonly Claim[], tokenTtl: number): Promise<void> {
  const unfenced = claims.filter(({ lease }) => lease.fencingToken === undefined);
  await Promise.all(unfenced.map((claim) => issue(claim, 0, tokenTtl)));
  if (claims.some(({ lease }) => lease.lost)) return;
  const greatest = Math.max(...claims.map(({ lease }) => lease.fencingToken!));
  const behind = claims.filter(({ lease }) => lease.fencingToken! < greatest);
  await Promise.all(behind.map((claim) => issue(claim, greatest, tokenTtl)));
}

async function issue({ resource, lease }: Claim, floor: number, tokenTtl: number): Promise<void> {
  const { runtime, keys } = resource as LockResource;
  const life = tokenTtl === Infinity ? 0 : tokenTtl;
  const token = await runtime.transport.run(
    issueToken,
    [keys.main, keys.token],
    [lease.tenure.id, floor, life],
  );
  if (token === 0) lease.lose(GONE);
  else lease.fencingToken = token;
}

import type { Claim } from '../../core/holds/claim.js';
import { GONE } from '../../core/holds/lease.js';
import type { LockResource } from './resource.js';
import { issueToken } from './write.lua.js';

/**
 * Gives each claim a token unless it has one. Several names are then raised to the greatest, so that
 * the hold has one token, and every later holder of any of its names gets a greater one.
 */
export async function fence(claims: readonly Claim[], tokenTtl: number): Promise<void> {
  await Promise.all(
    claims.map(async (claim) => {
      claim.fencingToken ??= claim.lease.fencingToken ??= await issue(claim, 0, tokenTtl);
    }),
  );
  if (claims.some(({ lease }) => lease.lost)) return;
  const greatest = Math.max(...claims.map((claim) => claim.fencingToken!));
  await Promise.all(
    claims.map(async (claim) => {
      if (claim.fencingToken! < greatest) await issue(claim, greatest, tokenTtl);
      claim.fencingToken = greatest;
    }),
  );
}

async function issue({ resource, lease }: Claim, floor: number, tokenTtl: number): Promise<number> {
  const { runtime, keys } = resource as LockResource;
  const life = tokenTtl === Infinity ? 0 : tokenTtl;
  const token = await runtime.transport.run(
    issueToken,
    [keys.main, keys.token],
    [lease.tenure.id, floor, life],
  );
  if (token === 0) lease.lose(GONE);
  return token;
}

import type { Claim } from '../../core/holds/claim.js';
import { GONE } from '../../core/holds/lease.js';
import type { LockResource } from './resource.js';

/**
 * Gives each claim its lease's token. Several names are first raised to the greatest, so that the
 * hold has one token, and every later holder of any of its names gets one no lower.
 */
export async function fence(claims: readonly Claim[], tokenTtl: number): Promise<void> {
  const issue = async ({ resource, lease }: Claim, floor: number): Promise<void> => {
    const token = await (resource as LockResource).issueToken(lease, floor, tokenTtl);
    if (token === 0) lease.lose(GONE);
    lease.fencingToken = Math.max(token, lease.fencingToken ?? 0);
  };
  await Promise.all(
    claims.filter(({ lease }) => lease.fencingToken === undefined).map((claim) => issue(claim, 0)),
  );
  if (claims.some(({ lost }) => lost)) return;
  const greatest = Math.max(...claims.map(({ lease }) => lease.fencingToken!));
  await Promise.all(
    claims.filter(({ lease }) => lease.fencingToken! < greatest).map((claim) => issue(claim, greatest)),
  );
  for (const claim of claims) claim.fencingToken = greatest;
}

import type { ThrottleStore } from '../primitives/throttle/store.js';

/** Counts by `Date`, which fake timers move. */
export function memoryThrottle(): ThrottleStore {
  let expiries: number[] = [];
  let resetAt = 0;
  let blockedUntil: number | undefined;
  return {
    async hit(_id, { limit, ttl, blockDuration }) {
      const now = Date.now();
      if (resetAt <= now) resetAt = now + ttl;
      if (blockedUntil !== undefined && blockedUntil <= now) [expiries, blockedUntil] = [[], undefined];
      expiries = expiries.filter((expiry) => expiry > now);
      const count = expiries.length;
      if (blockedUntil !== undefined) return [count, resetAt - now, blockedUntil - now];
      if (count >= limit && blockDuration === 0)
        return [count + 1, resetAt - now, (expiries[0] ?? resetAt) - now];
      expiries.push(now + ttl);
      if (count >= limit) blockedUntil = now + blockDuration;
      return [count + 1, resetAt - now, count < limit ? -1 : blockDuration];
    },
  };
}

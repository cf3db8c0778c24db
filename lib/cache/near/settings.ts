import { checkOptions, type Duration, invalid, toCount, toLifetime } from '../../core/arguments.js';

export interface NearOptions {
  /** The most entries that this process keeps. The least recently read go first. */
  maxEntries: number;
  /** The most bytes of keys and stored text that it keeps. Default: 64 MiB. */
  maxBytes?: number;
  /** How long a process that stops answering can hold up writers. 100 ms to 5 minutes. Default: 1 s. */
  lease?: Duration;
  /** A copy is read again after this long, in case something else changed Redis. Default: 1 minute. */
  maxAge?: Duration;
}

export type NearSettings = { readonly [Name in keyof NearOptions]-?: number };

/** A shorter lease would have to be renewed almost constantly. */
const MIN_LEASE = 100;
/** A writer waits out a dead member's whole lease, regardless of `waitTime`, so the lease is capped. */
const MAX_LEASE = 300_000;

export function toNearSettings(options: NearOptions): NearSettings {
  checkOptions(options, ['maxEntries', 'maxBytes', 'lease', 'maxAge'], 'near');
  const { maxEntries, maxBytes = 64 * 2 ** 20, lease = '1s', maxAge = '1m' } = options;
  const settings = {
    maxEntries: toCount(maxEntries, 'near.maxEntries', 1),
    maxBytes: toCount(maxBytes, 'near.maxBytes', 1, Number.MAX_SAFE_INTEGER),
    lease: toLifetime(lease, 'near.lease'),
    maxAge: toLifetime(maxAge, 'near.maxAge'),
  };
  if (settings.lease < MIN_LEASE || settings.lease > MAX_LEASE)
    throw invalid('near.lease', `at least ${MIN_LEASE} ms and at most 5 minutes`, lease);
  return settings;
}

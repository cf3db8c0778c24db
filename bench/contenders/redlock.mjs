import { Redlock } from '@sesamecare-oss/redlock';
import { connect } from './connect.mjs';

export async function open(address, { lease = 30_000 }) {
  const redlock = new Redlock([await connect(address)]);
  // Only acquiring retries without end: a release of a lost lock would never return.
  const untilAcquired = { retryCount: -1 };
  return {
    withLock: (name, body) => redlock.using([name], lease, untilAcquired, body),
    keyOf: (name) => name,
  };
}

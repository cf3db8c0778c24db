import { now } from '../clock.js';
import { quote } from '../errors.js';
import type { LeaseKeeper } from '../holds/lease-keeper.js';
import { parseHolder } from '../identity.js';
import type { Log } from '../log.js';
import type { Call } from './call.js';
import type { Refusal, Target } from './target.js';

const SLOW_WAIT = 5000;
const MAX_CHECKS_A_SECOND = 10;
const BARE_HINT =
  ' This process has a hold on it that opens no scope, so calls under that hold do not re-enter. If they should, make them inside hold.run().';

/** Stands for the holder when a nested call waits for its turn inside a hold. */
export const BARE_SIBLING = 'bare sibling';
export const SIBLING = 'sibling';

/** Words for the holder named in a refusal, to follow "held by". */
export function describeHolder(field: string | undefined): string {
  if (field === undefined) return 'callers who came earlier';
  if (field === SIBLING || field === BARE_SIBLING) return 'another call inside the same hold';
  const { id, client, host, pid, age } = parseHolder(field);
  if (client === 'nestjs-redisson')
    return `${quote(host!)} pid ${pid}, for ${((age ?? 0) / 1000).toFixed(1)} s`;
  if (client === 'java') return `the Java Redisson client ${id}`;
  return 'a client other than Redisson';
}

/** Warns once about each name that somebody has waited long for. */
export class SlowWaits {
  private secondEndsAt = 0;
  private checksThisSecond = 0;

  constructor(
    private readonly log: Log,
    private readonly leases: LeaseKeeper,
  ) {}

  check(call: Call, { resource }: Pick<Target<unknown, unknown>, 'resource'>, { holder }: Refusal): void {
    if (resource === undefined || call.patient || now() - call.startedAt < SLOW_WAIT) return;
    const topic = `slow ${resource.name}`;
    if ((holder === undefined && !resource.pooled) || this.log.isQuietAbout(topic) || !this.mayCheck())
      return;

    const isBare =
      holder === BARE_SIBLING ||
      this.leases.all().some(({ tenure, scopes }) => tenure.key === resource.id && scopes === 0);
    const waited = `Waited over 5 s for ${quote(resource.name)}`;
    // A long wait for a busy semaphore is its normal work.
    if (!resource.pooled)
      this.log.warnOnce(
        topic,
        `${waited}, which is held by ${describeHolder(holder)}.${isBare ? BARE_HINT : ''}`,
      );
    else if (isBare) this.log.warnOnce(topic, `${waited}.${BARE_HINT}`);
  }

  /** Each check looks at every lease, and thousands of names may be slow at once. */
  private mayCheck(): boolean {
    if (now() >= this.secondEndsAt) [this.secondEndsAt, this.checksThisSecond] = [now() + 1000, 0];
    return ++this.checksThisSecond <= MAX_CHECKS_A_SECOND;
  }
}

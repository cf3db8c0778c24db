import { now } from '../clock.js';
import { quote } from '../errors.js';
import type { LeaseKeeper } from '../holds/lease-keeper.js';
import { parseHolder } from '../identity.js';
import type { Log } from '../log.js';
import type { Call } from './call.js';
import type { Refusal, Target } from './target.js';

const SLOW_WAIT = 5000;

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
  constructor(
    private readonly log: Log,
    private readonly leases: LeaseKeeper,
  ) {}

  check(call: Call, { resource }: Pick<Target<unknown, unknown>, 'resource'>, { holder }: Refusal): void {
    if (resource === undefined || holder === undefined || call.patient) return;
    if (now() - call.startedAt < SLOW_WAIT || this.log.isQuietAbout(`slow ${resource.name}`)) return;
    const isBare = holder === BARE_SIBLING || this.leases.find(parseHolder(holder).id)?.scopes === 0;
    const hint = isBare
      ? ' That hold is in this process and opens no scope, so calls under it do not re-enter. If they should, make them inside hold.run() or withLock().'
      : '';
    this.log.warnOnce(
      `slow ${resource.name}`,
      `Waited over 5 s for ${quote(resource.name)}, which is held by ${describeHolder(holder)}.${hint}`,
    );
  }
}

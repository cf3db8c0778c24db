import type { Redis } from 'ioredis';
import { now, settleWithin } from '../core/clock.js';
import { quote } from '../core/errors.js';
import { reasonOf, SendFailure } from '../core/redis/failures.js';
import { PLAIN_CONNECTION } from '../core/redis/connection.js';
import { Topology } from '../core/redis/topology.js';
import type { Settings } from '../options.js';
import { mapAddress, splitAddress } from './endpoint.js';
import { coalesce } from './coalesce.js';
import type { Credentials } from './credentials.js';
import { Sentinel, type View } from './sentinel.js';

/** How long to wait for the other sentinels after the first has answered. */
const GRACE = 500;
/** For this long after missing a lookup, a sentinel is asked but not waited for. */
const SKIP_AFTER_MISS = 1000;

const PROMOTING = new SendFailure('passing', 'Sentinel is replacing the master');
const PARTIAL_VIEW = new SendFailure(
  'refused',
  'the sentinels do not let this user see a failover that is under way',
  "Give the sentinels' user +sentinel|master and +sentinel|sentinels, or set replicaSync to false to accept two holders after a failover",
);

/**
 * Follows the master that the sentinels name. ioredis believes the first that answers, but the old master
 * takes writes throughout a failover, and only the sentinel that leads it knows. So all are asked.
 */
export class SentinelTopology extends Topology {
  readonly name: string;
  override readonly refresh = coalesce(() => this.lookUp());
  private readonly sentinels = new Map<string, Sentinel>();
  private master: { announced: string; address: string } | undefined;
  private closed = false;

  constructor(
    private readonly ioredis: Redis,
    private readonly credentials: Credentials,
    private readonly settings: Pick<Settings, 'commandTimeout' | 'replicaSync'>,
  ) {
    super();
    this.name = `The Sentinel master ${quote(ioredis.options.name!)}`;
  }

  masterOf(): string | undefined {
    return this.master?.address;
  }

  open(address: string): Redis {
    const { tls, enableTLSForSentinelMode } = this.ioredis.options;
    const server = {
      ...splitAddress(address),
      sentinels: undefined,
      tls: enableTLSForSentinelMode ? tls : undefined,
    };
    return this.ioredis.duplicate({ ...PLAIN_CONNECTION, ...server });
  }

  /** What listens at the last known address may no longer be the master. If so, the lookup closes the connection. */
  async prepare(redis: Redis): Promise<void> {
    const [failure] = await Promise.all([this.refresh(), this.credentials.applyTo(redis)]);
    if (failure !== undefined) throw failure;
  }

  override close(): void {
    this.closed = true;
    for (const sentinel of this.sentinels.values()) sentinel.close();
  }

  private async lookUp(): Promise<SendFailure | undefined> {
    let views: View[];
    try {
      if (this.sentinels.size === 0) this.updateSentinels([]);
      views = await this.askAll();
      if (this.updateSentinels(views.flatMap(({ peers }) => peers))) views = await this.askAll();
      if (this.settings.replicaSync !== false && views.every(({ isPartial }) => isPartial))
        return PARTIAL_VIEW;
      return this.follow(views);
    } catch (error) {
      return SendFailure.from(`no sentinel could be asked (${reasonOf(error)})`, 'outage');
    }
  }

  private follow(views: View[]): SendFailure | undefined {
    const { master } = this;
    const epoch = Math.max(...views.map((view) => view.epoch));
    const newest = views.filter((view) => view.epoch === epoch);
    // Sentinels may know one server under different names.
    const announced = (newest.find((view) => view.master === master?.announced) ?? newest[0]!).master;
    const address = mapAddress(this.ioredis.options.natMap, announced);
    const isPromoting = newest.some((view) => view.isPromoting);
    this.master = isPromoting ? undefined : { announced, address };
    if (master !== undefined && (isPromoting || master.announced !== announced || master.address !== address))
      this.onReplaced?.(PROMOTING.message);
    return isPromoting ? PROMOTING : undefined;
  }

  /** Rejects if none answers. */
  private async askAll(): Promise<View[]> {
    if (this.closed) throw new Error('the client is closed');
    const sentinels = [...this.sentinels.values()];
    const views = new Map<Sentinel, View>();
    const answers = sentinels.map(async (sentinel) => {
      views.set(sentinel, await sentinel.viewOf(this.ioredis.options.name!));
    });
    const expected = answers.filter((_, index) => now() - sentinels[index]!.missedAt > SKIP_AFTER_MISS);
    await Promise.any(answers);
    await settleWithin(GRACE, Promise.allSettled(expected));
    for (const sentinel of sentinels) if (!views.has(sentinel)) sentinel.missedAt = now();
    return [...views.values()];
  }

  /** Keeps the listed sentinels, their peers, and any other that still answers. True if one is new. */
  private updateSentinels(peers: string[]): boolean {
    if (this.closed) return false;
    const { options } = this.ioredis;
    const wanted = new Map<string, number | undefined>();
    if (options.updateSentinels)
      for (const peer of peers) wanted.set(mapAddress(options.natMap, peer), undefined);
    for (const { host, port, family } of options.sentinels!)
      wanted.set(`${host ?? 'localhost'}:${port || 26_379}`, family);

    for (const [address, sentinel] of this.sentinels) {
      if (wanted.delete(address) || sentinel.missedAt === -Infinity) continue;
      sentinel.close();
      this.sentinels.delete(address);
    }
    for (const [address, family = options.family] of wanted) {
      const { sentinelUsername: username, sentinelPassword: password, sentinelTLS: tls } = options;
      const access = { ...splitAddress(address), family, username, password, tls };
      this.sentinels.set(
        address,
        new Sentinel(access, this.settings.commandTimeout, () => void this.refresh()),
      );
    }
    return wanted.size > 0;
  }
}

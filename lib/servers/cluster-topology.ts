import { type Cluster, Redis } from 'ioredis';
import { ignore, settleWithin } from '../core/clock.js';
import { SendFailure } from '../core/redis/failures.js';
import { Connection, PLAIN_CONNECTION } from '../core/redis/connection.js';
import { Topology } from '../core/redis/topology.js';
import { SLOT_COUNT } from '../core/slots.js';
import { mapAddress, splitAddress } from './endpoint.js';
import type { Credentials } from './credentials.js';

const PROBE_TIMEOUT = 1000;

const NO_ADDRESSES = new SendFailure(
  'misconfigured',
  'it announces no address for its masters',
  'Set cluster-preferred-endpoint-type to ip or hostname on the servers',
);

/**
 * ioredis finds the nodes and keeps the slot map, but commands go straight to the masters: its routing
 * resends without saying so, and cannot keep WAIT on the socket that wrote.
 */
export class ClusterTopology extends Topology {
  readonly name = 'The Redis cluster';
  override readonly clustered = true;
  override sharded = true;
  private map: Cluster | undefined;
  /** The map that is starting from the seeds. */
  private candidate: Cluster | undefined;
  private refreshing: Promise<SendFailure | undefined> | undefined;
  private closed = false;

  constructor(
    private readonly ioredis: Cluster,
    private readonly credentials: Credentials,
    private readonly timeout: number,
  ) {
    super();
  }

  masterOf(slot: number): string | undefined {
    return this.map?.slots[slot]?.[0];
  }

  override sampleSlots(): number[] {
    const slotByMaster = new Map<string | undefined, number>();
    for (let slot = 0; slot < SLOT_COUNT; slot++) slotByMaster.set(this.masterOf(slot), slot);
    return [...slotByMaster.values()];
  }

  override translate(announced: string, source: string): string {
    const { host, port } = splitAddress(announced);
    // An empty host stands for the one that answered.
    return mapAddress(this.ioredis.options.natMap, `${host || splitAddress(source).host}:${port}`);
  }

  /** A seed, or an entry of `natMap`, may bring options of its own, which ioredis has given to that node. */
  open(address: string): Redis {
    const node = this.map?.nodes().find(({ options }) => `${options.host}:${options.port}` === address);
    const options = node?.options ?? { ...this.ioredis.options.redisOptions, ...splitAddress(address) };
    return new Redis({ ...options, ...PLAIN_CONNECTION });
  }

  prepare(redis: Redis): Promise<void> {
    return this.credentials.applyTo(redis);
  }

  override refresh(): Promise<SendFailure | undefined> {
    return (this.refreshing ??= this.lookUp()
      .then(() => (this.map?.slots.some((nodes) => nodes.length === 0) ? NO_ADDRESSES : undefined))
      .catch((error: unknown) => SendFailure.of(error))
      .finally(() => (this.refreshing = undefined)));
  }

  override close(): void {
    this.closed = true;
    this.map?.disconnect();
    this.candidate?.disconnect();
  }

  private async lookUp(): Promise<void> {
    const { map } = this;
    if (map?.status === 'ready') {
      await this.logIn(map);
      if (!(await new Promise((resolve) => map.refreshSlotsCache(resolve)))) return;
    }
    // The known nodes are kept until the seeds answer, as it may be the seeds that are gone for good.
    this.map = await this.startFromSeeds();
    map?.disconnect();
  }

  private async startFromSeeds(): Promise<Cluster> {
    const map = this.ioredis.duplicate([], {
      lazyConnect: true,
      enableReadyCheck: false,
      shardedSubscribers: false,
      clusterRetryStrategy: () => null,
      redisOptions: { ...this.ioredis.options.redisOptions, stringNumbers: false, disconnectTimeout: 50 },
    });
    let cause: unknown;
    let seed: Redis | undefined;
    map.on('error', (error) => (cause = error)).on('+node', (node: Redis) => (seed = node));
    this.credentials.follow(map);
    await this.logIn(map);
    if (this.closed) throw new SendFailure('outage', 'the client is closed');
    try {
      await (this.candidate = map).connect();
      return map;
    } catch (error) {
      // ioredis drops the reason why it could not reach a node, so we connect to one to learn it.
      const probe = seed && !this.closed && new Connection(seed.duplicate(PLAIN_CONNECTION), PROBE_TIMEOUT);
      const reason = probe && (await probe.probe());
      throw reason ? SendFailure.from(reason, 'outage') : (cause ?? error);
    }
  }

  /** A credentials function that hangs must not hold up every later lookup. */
  private async logIn(map: Cluster): Promise<void> {
    const applied = this.credentials.applyTo(map);
    const late = settleWithin(this.timeout, applied).then(() => {
      throw new SendFailure('outage', 'the credentials function did not answer');
    });
    late.catch(ignore);
    await Promise.race([applied, late]);
  }
}

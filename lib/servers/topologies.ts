import type { Redis } from 'ioredis';
import { PLAIN_CONNECTION } from '../core/redis/connection.js';
import { Topology } from '../core/redis/topology.js';
import type { Settings } from '../options.js';
import { ClusterTopology } from './cluster-topology.js';
import { type Credentials, isCluster } from './credentials.js';
import type { Endpoint } from './endpoint.js';
import { SentinelTopology } from './sentinel-topology.js';

export function topologyOf({ redis, credentials }: Endpoint, settings: Settings): Topology {
  if (isCluster(redis)) return new ClusterTopology(redis, credentials, settings.commandTimeout);
  // As in ioredis, a custom connector comes before sentinels.
  if (redis.options.sentinels && !redis.options.Connector)
    return new SentinelTopology(redis, credentials, settings);
  return new SingleEndpoint(redis, credentials);
}

/** A standalone server, or the one address of a managed service. */
class SingleEndpoint extends Topology {
  readonly name: string;
  override readonly failsOver: boolean;
  private readonly address: string;

  constructor(
    private readonly ioredis: Redis,
    private readonly credentials: Credentials,
  ) {
    super();
    const { sentinels, path, host, port } = ioredis.options;
    this.failsOver = Boolean(sentinels);
    this.address = path ?? `${host}:${port}`;
    this.name = `Redis at ${this.address}`;
  }

  masterOf(): string {
    return this.address;
  }

  open(): Redis {
    return this.ioredis.duplicate(PLAIN_CONNECTION);
  }

  prepare(redis: Redis): Promise<void> {
    return this.credentials.applyTo(redis);
  }
}

import type { Cluster, Redis } from 'ioredis';
import { ignore } from '../core/clock.js';
import { messageOf } from '../core/errors.js';
import { SendFailure } from '../core/redis/failures.js';
import type { RedisCredentials, RedissonOptions } from '../options.js';

export function isCluster(redis: Redis | Cluster): redis is Cluster {
  return redis.isCluster;
}

/** Puts the newest password where ioredis reads it each time it connects: in a connection's options. */
export class Credentials {
  private latest: RedisCredentials | undefined;

  /** @param own The connection for the app's commands, unless it is borrowed. ioredis reconnects it by itself. */
  constructor(
    private readonly provide: RedissonOptions['credentials'],
    private readonly own: Redis | Cluster | undefined,
  ) {
    if (provide === undefined || own === undefined) return;
    if (isCluster(own)) this.follow(own);
    const renew = (): void => void this.applyTo(own).catch(ignore);
    for (const event of ['reconnecting', 'node error', '-node']) own.addListener(event, renew);
  }

  /** Gives the nodes that a cluster finds later the credentials known by then. */
  follow(cluster: Cluster): void {
    cluster.on('+node', (node: Redis) => Object.assign(node.options, this.latest));
  }

  /** Connects a lazy client, unless a command or `disconnect` has come first. */
  connect(redis: Redis | Cluster): void {
    const connect = (): unknown => redis.status === 'wait' && redis.connect().catch(ignore);
    if (this.provide === undefined) connect();
    else void this.applyTo(redis).then(connect, connect);
  }

  async applyTo(redis: Redis | Cluster): Promise<void> {
    if (this.provide === undefined) return;
    let given: Partial<RedisCredentials> | undefined;
    try {
      given = await this.provide();
    } catch (error) {
      throw new SendFailure('outage', `the credentials function failed: ${messageOf(error)}`);
    }
    const { username, password } = given ?? {};
    if (typeof password !== 'string' || typeof (username ?? '') !== 'string')
      throw new SendFailure(
        'outage',
        'the credentials function must return { username?, password } as strings',
      );
    this.latest = username === undefined ? { password } : { username, password };
    for (const client of [redis, this.own ?? redis]) {
      for (const node of isCluster(client) ? client.nodes() : [client])
        Object.assign(node.options, this.latest);
    }
  }
}

import { now } from '../core/clock.js';
import type { Batch } from '../core/redis/batch.js';
import type { Connection } from '../core/redis/connection.js';
import type { Sender } from '../core/redis/operation.js';

/** How long, in milliseconds, sent releases are kept for resending, and how many batches at most. */
const MAX_LAG = 3000;
const MAX_BATCHES = 2000;

/**
 * Releases do not wait for replicas, so a failover can bring back a hold that nobody will renew or release.
 * When a connection closes, its last releases are therefore sent again, to whichever server is the master by then.
 */
export class RecentReleases {
  private readonly byConnection = new WeakMap<Connection, { batch: Batch; at: number }[]>();

  constructor(private readonly transport: Sender) {}

  readonly add = (batch: Batch, connection: Connection): void => {
    let recent = this.byConnection.get(connection);
    if (recent === undefined) {
      this.byConnection.set(connection, (recent = []));
      connection.onClose(() => this.repeat(connection));
    }
    const at = now();
    recent.push({ batch, at });
    while (recent.length > MAX_BATCHES || recent[0]!.at < at - MAX_LAG) recent.shift();
  };

  private repeat(connection: Connection): void {
    const { transport } = this;
    for (const { batch, at } of this.byConnection.get(connection)!) {
      const until = at + transport.environment.receiptLife;
      if (until < now()) continue;
      for (const { keys, args } of batch.requests)
        void transport.persist(until, () => transport.run(batch.operation, [...keys], [...args]));
    }
  }
}

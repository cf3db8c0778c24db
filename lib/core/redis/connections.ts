import { now } from '../clock.js';
import { Connection } from './connection.js';
import type { Topology } from './topology.js';

const BLOCKING_LANES = ['blocking1', 'blocking2', 'blocking3', 'blocking4'] as const;
/** A connection that has been unused for longer may have been dropped silently. */
const MAX_IDLE = 30_000;

/** A connection's purpose. WAIT, BLPOP, SUBSCRIBE and large values would each delay other requests on a shared one. */
export type Lane =
  | 'commands'
  | 'grants'
  | 'messages'
  | 'presence'
  | 'data'
  | 'confirmedData'
  | (typeof BLOCKING_LANES)[number];

/** Keeps what a connection knows of its server up to date. */
export interface Inspector {
  /** Sets the connection's `eviction` and `inspectAt`, and rejects if its server has become a replica. */
  inspect(connection: Connection, address: string, lane?: Lane): Promise<void>;
}

/** The current connection of each lane to each master, opened on demand. */
export class Connections {
  inspector: Inspector | undefined;
  private readonly byAddress = new Map<string, Partial<Record<Lane, Connection>>>();
  private readonly probes = new Set<Connection>();
  /** The silent connections for which a probe is under way. */
  private readonly suspects = new Set<Connection>();
  private closed = false;

  /** @param onDisconnect Called when a connection that had worked closes. */
  constructor(
    readonly topology: Topology,
    private readonly timeout: number,
    private readonly onDisconnect: () => void,
  ) {
    topology.onReplaced = (reason) => this.closeAll(reason);
  }

  get(lane: Lane, address: string): Connection {
    let lanes = this.byAddress.get(address);
    if (lanes === undefined) this.byAddress.set(address, (lanes = {}));
    const previous = lanes[lane];
    if (previous !== undefined && previous.state !== 'closed') return previous;
    const connection = (lanes[lane] = this.open(address, lane, previous));
    void connection.dialled.then(() => connection.state === 'ready' && connection.onClose(this.onDisconnect));
    return connection;
  }

  /** An idle connection for a blocking command. If there is none, it may open one for next time. */
  forBlocking(address: string): Connection | undefined {
    for (const lane of BLOCKING_LANES) {
      const connection = this.get(lane, address);
      connection.mayBlock = true;
      if (connection.redis.commandQueue.length > 0 && connection.state === 'ready') continue;
      if (connection.state === 'ready' && now() - connection.heardAt > MAX_IDLE)
        connection.close('it was idle');
      return connection.state === 'ready' ? connection : undefined;
    }
    return undefined;
  }

  openTo(address: string): Connection[] {
    return Object.values(this.byAddress.get(address) ?? {}).filter(({ state }) => state !== 'closed');
  }

  /** Closes every connection to a server that is no longer the master, since a subscriber would never notice. */
  reconnect(address: string, reason: string): void {
    for (const connection of this.openTo(address)) connection.close(reason);
  }

  /** Opens a further connection and closes it again. Resolves to the reason if it did not come up. */
  probe(address: string): Promise<string | undefined> {
    const connection = this.open(address);
    this.probes.add(connection);
    return connection.probe().finally(() => this.probes.delete(connection));
  }

  /** Detects a silently dropped connection: the server answers a new connection while this one receives nothing. */
  closeIfDropped(connection: Connection, address: string): void {
    if (connection.state !== 'ready' || this.suspects.has(connection)) return;
    const { bytesRead } = connection.redis.stream;
    this.suspects.add(connection);
    void this.probe(address).then((failure) => {
      this.suspects.delete(connection);
      if (failure === undefined && connection.redis.stream.bytesRead === bytesRead)
        connection.reset('the connection went silent');
    });
  }

  close(): void {
    this.closed = true;
    this.topology.close();
    this.closeAll('the client is closed');
  }

  private open(address: string, lane?: Lane, previous?: Connection): Connection {
    const { topology } = this;
    const connection = new Connection(
      topology.open(address),
      this.timeout,
      previous,
      (redis) => topology.prepare(redis),
      async (opened) => this.inspector?.inspect(opened, address, lane),
    );
    if (this.closed) connection.close('the client is closed');
    return connection;
  }

  private closeAll(reason: string): void {
    const connections = [...this.byAddress.values()].flatMap((lanes) => Object.values(lanes));
    for (const connection of [...connections, ...this.probes]) connection.close(reason);
  }
}

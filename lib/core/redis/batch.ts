import { setTimeout as sleep } from 'node:timers/promises';
import { Alarm, ignore, now } from '../clock.js';
import type { Keys } from '../keys.js';
import { isRefusal, SendFailure, SLOT_IS_MOVING } from './failures.js';
import type { Connection } from './connection.js';
import type { Connections } from './connections.js';
import type { Environment, Operation, Request } from './operation.js';
import type { Receipts } from './receipts.js';
import type { Replicas } from './topology.js';

const LOCK_LANES = ['commands', 'grants'] as const;
const DATA_LANES = ['data', 'confirmedData'] as const;
const MAX_RETRY_DELAY = 100;
/** Enough to follow a redirect or to load a script. */
const FAIL_FAST_TRIES = 5;
/** A grant that comes at the very end of a wait still gets this long to be confirmed. */
const MIN_CONFIRM_TIME = 250;

const UNCONFIRMED = new SendFailure('passing', 'replicas have not confirmed it');
const FIRST_REPLICA = new SendFailure('passing', 'a replica has attached, and must confirm it');
const UNCONFIRMED_IN_TIME = new SendFailure(
  'passing',
  'replicas did not confirm it within waitTime (replicaSync)',
);

/** The part of the transport that a batch uses. */
export interface Dispatcher {
  readonly connections: Connections;
  readonly keys: Keys;
  readonly environment: Environment;
  readonly receipts: Receipts;
  readonly replicaSync: Replicas | undefined;
  start(batch: Batch, deadline: number): void;
  /** @param ranOn The connection that answered, if one did. */
  ended(batch: Batch, ranOn?: Connection): void;
}

/**
 * The requests of one operation that travel in one command. It is sent again through reconnects and redirects
 * until it is answered or its deadline has passed.
 */
export class Batch {
  readonly requests: Request<unknown>[] = [];
  deadline = Infinity;
  private readonly keys: string[] = [];
  private readonly args: string[] = [];
  /** The batches that must run first, because they have an earlier request for one of these names. */
  private earlier: Set<Batch> | undefined;
  /** The connection on which it awaits its reply, or 'past' once no later batch has to wait for it. */
  private position: Connection | 'past' | undefined;
  /** Wakes the later batches that wait for `position` to change. */
  private followers: (() => void)[] | undefined;
  /** Why the last try failed. */
  private failure: SendFailure | undefined;
  private receipt: string | undefined;
  private startedAt = 0;
  private connection: Connection | undefined;
  private address: string | undefined;
  /** Where a server has sent the next try. */
  private redirect: { address: string; asking: boolean } | undefined;
  /** Since when this try has been waiting for its connection. */
  private waitingSince = Infinity;
  /** Why replicas did not confirm the last try. */
  private shortfall: SendFailure | undefined;
  /** The outcome of the WAIT that left with this try. */
  private confirmation: Promise<SendFailure | undefined> | undefined;
  private countsReplicas = false;
  private sends = 0;
  private done = false;

  /** @param number Grows with each batch. Only lower numbers are waited for, so there is no cycle. */
  constructor(
    private readonly dispatcher: Dispatcher,
    readonly operation: Operation<unknown>,
    private readonly slot: number,
    readonly number = 0,
  ) {}

  add(request: Request<unknown>): void {
    this.requests.push(request);
    for (const key of request.keys) this.keys.push(key);
    for (const argument of request.args) this.args.push(`${argument}`);
  }

  runAfter(earlier: Batch | undefined): void {
    if (earlier !== undefined && earlier !== this) (this.earlier ??= new Set()).add(earlier);
  }

  async run(): Promise<void> {
    this.startedAt = now();
    if (this.operation.deduplicated) this.receipt = this.dispatcher.receipts.issue(this.keys[0]!);
    const { connections, replicaSync } = this.dispatcher;
    const { operation, requests } = this;
    const sync = operation.needsReplicas && replicaSync;
    const [plain, confirmed] = operation.bulky ? DATA_LANES : LOCK_LANES;
    for (let tries = 0; !this.done;) {
      try {
        this.address = this.redirect?.address ?? connections.topology.masterOf(this.slot);
        if (this.address === undefined) {
          await this.findMaster();
          continue;
        }
        const confirms = sync?.isNeeded;
        const idle = operation.blocks && tries === 0 ? connections.forBlocking(this.address) : undefined;
        const connection = (this.connection =
          idle ?? connections.get(confirms ? confirmed : plain, this.address));
        const blocker = this.blockerOn(connection);
        if (connection.state !== 'ready' || blocker !== undefined) {
          await (connection.state === 'ready' ? this.follow(blocker!) : this.connected(connection));
          continue;
        }

        // The check of the server's role and settings precedes the batch on its connection, so it adds no round trip.
        const inspection = now() < connection.inspectAt ? undefined : this.inspect(connection);
        if (operation.durable && connection.eviction && !requests.every((each) => this.isForCache(each))) {
          if (inspection === undefined)
            return requests.some((each) => this.isForCache(each))
              ? this.split()
              : this.fail(connection.eviction);
          await inspection;
          continue;
        }

        this.countsReplicas = confirms === false && (sync!.claimCount(connection) || this.countsReplicas);
        const answer = await this.send(connection, confirms ? sync : undefined);
        const replies = typeof answer === 'number' ? [answer] : answer;
        if (inspection) await inspection;
        if (replies.length > requests.length) sync?.counted(replies.pop() as number, this.address);
        // WAIT would block this lane, which renewals need. The script runs again on the lane for grants.
        if (!confirms && sync?.isNeeded && replies.some((reply) => this.needsReplicas(reply)))
          throw FIRST_REPLICA;
        this.check(connection, replies);
        if (operation.renews) await replicaSync?.checkMaster(connection, this.address);
        this.finish(
          connection,
          replies,
          confirms ? await this.confirm(sync!, connection, replies) : undefined,
        );
      } catch (error) {
        if (!this.done) await this.recover(error, tries++);
      }
    }
  }

  /** A connection that stays silent may have been dropped on the way, or its server replaced. */
  async checkSilence(patience: number): Promise<void> {
    const { connection, address } = this;
    const { connections } = this.dispatcher;
    if (connection === undefined || this.silenceOf(connection) < patience) return;
    connections.closeIfDropped(connection, address!);
    await connections.topology.refresh();
    if (!this.done && this.redirect === undefined && address !== connections.topology.masterOf(this.slot))
      connection.close('the server has been replaced');
  }

  expire(timeout: number): void {
    const { connection, failure, operation } = this;
    // The caller of a release cannot safely retry it, so it is retried here for as long as its receipt would last.
    const hasTime = now() + timeout < this.startedAt + this.dispatcher.environment.receiptLife;
    if (operation.releases && operation.deduplicated && failure?.kind === 'passing' && hasTime) {
      this.failure = undefined;
      this.deadline += timeout;
      return;
    }
    const obstacle = failure?.message ?? connection?.reason;
    const reason = `no usable answer within ${timeout} ms${obstacle ? ` (${obstacle})` : ''}`;
    this.fail(new SendFailure(failure?.kind === 'passing' ? 'passing' : 'outage', reason, failure?.advice));
    if (connection?.state === 'ready' && this.silenceOf(connection) > timeout / 2)
      connection.closeAsSilent(timeout);
  }

  abort(errorFor: (request: Request<unknown>) => Error): void {
    if (!this.end()) return;
    const { requests } = this;
    // A batch can fail before `submit` has returned, and so before its caller has set the listener.
    if (this.sends === 0) queueMicrotask(() => requests.forEach((request) => request.onUnrun?.()));
    for (const request of requests) request.fail(errorFor(request));
    if (this.sends > 0 && this.receipt !== undefined) this.dispatcher.receipts.revoke(this.receipt, requests);
  }

  /** The cache's locks are allowed on a server that evicts keys; other locks are not. */
  private isForCache({ keys: [key = ''] }: Request<unknown>): boolean {
    return this.dispatcher.keys.isOfCache(key);
  }

  /** An earlier batch that this one could overtake on that connection. One socket keeps its own order. */
  private blockerOn(connection: Connection): Batch | undefined {
    if (this.earlier === undefined) return undefined;
    for (const batch of this.earlier)
      if (batch.position !== 'past' && batch.position !== connection) return batch;
    return undefined;
  }

  private moveTo(position: Connection | 'past' | undefined): void {
    if (this.position === 'past') return;
    this.position = position;
    if (position === 'past') this.earlier = undefined;
    this.followers?.splice(0).forEach((wake) => wake());
  }

  private silenceOf(connection: Connection): number {
    return now() - Math.max(this.waitingSince, connection.heardAt, connection.blockedUntil);
  }

  private async findMaster(): Promise<void> {
    const { topology } = this.dispatcher.connections;
    this.connection = undefined;
    const failure = await topology.refresh();
    if (topology.masterOf(this.slot) !== undefined) return;
    throw failure ?? new SendFailure('outage', `no master serves slot ${this.slot}`);
  }

  private async connected(connection: Connection): Promise<void> {
    if (this.operation.failsFast && connection.isDown)
      return this.fail(new SendFailure('outage', connection.reason!));
    this.waitingSince = now();
    await connection.dialled;
    if (connection.state === 'closed') throw SendFailure.from(connection.reason!, 'outage');
  }

  private async follow(blocker: Batch): Promise<void> {
    this.waitingSince = Infinity;
    this.failure = blocker.failure ?? this.failure;
    blocker.requests[0]!.interrupt?.();
    await new Promise<void>((resolve) => (blocker.followers ??= []).push(resolve));
  }

  private inspect(connection: Connection): Promise<void> | undefined {
    this.waitingSince = now();
    // The batch may have run even though the inspection failed, so this must not look like a refusal by Redis.
    const inspection = this.dispatcher.connections.inspector
      ?.inspect(connection, this.address!)
      .catch((error: unknown) => Promise.reject(SendFailure.of(error)));
    inspection?.catch(ignore);
    return inspection;
  }

  /** @param sync Its WAIT leaves in the same packet, which saves a round trip if the reply is a grant. */
  private send(connection: Connection, sync: Replicas | undefined): Promise<unknown[] | number> {
    const { operation, keys, args, requests } = this;
    this.waitingSince = now();
    this.countSends(1);
    for (const request of requests) request.sentAt = this.waitingSince;
    if (this.redirect?.asking)
      connection.redis.asking().catch((error) => connection.close(SendFailure.of(error).message));
    this.moveTo(connection);
    const { receipt, countsReplicas } = this;
    const stream = sync || connection.mayBlock ? connection.redis.stream : undefined;
    stream?.cork();
    try {
      const replies = operation.send(
        connection,
        { keys, args, receipt, countsReplicas },
        this.dispatcher.environment,
      );
      this.confirmation = sync?.confirmAhead(connection, this.address!);
      this.confirmation?.catch(ignore);
      return replies;
    } finally {
      stream?.uncork();
    }
  }

  /** Throws if a request failed for a reason that another try may get past. */
  private check(connection: Connection, replies: unknown[]): void {
    connection.heardAt = now();
    for (const reply of replies) {
      const failure = failureIn(reply);
      // With a receipt, a retry would only return the same replies.
      if (failure?.isFinal === false && this.receipt === undefined) throw failure;
    }
    this.moveTo('past');
  }

  /** Waits for replicas to confirm the grants. If they do not, resolves to the failure, or throws it for a retry. */
  private async confirm(
    sync: Replicas,
    connection: Connection,
    replies: unknown[],
  ): Promise<SendFailure | undefined> {
    const grants = this.requests.filter((_, index) => this.needsReplicas(replies[index]));
    if (grants.length === 0 || this.done) return undefined;
    this.failure = this.shortfall ?? UNCONFIRMED;
    const alarms = grants
      .filter(({ confirmBy }) => confirmBy < this.deadline)
      .map((request) => {
        const time = Math.max(request.confirmBy, now() + MIN_CONFIRM_TIME);
        return new Alarm(time, () => request.fail(this.errorFor(request, UNCONFIRMED_IN_TIME)));
      });
    const shortfall = await (this.confirmation ?? sync.confirm(connection, this.address!)).finally(() =>
      alarms.forEach((alarm) => alarm.cancel()),
    );
    this.shortfall = shortfall;
    if (shortfall?.isFinal === false && sync.retriesUnconfirmed && grants.some(({ failed }) => !failed))
      throw shortfall;
    return shortfall;
  }

  private needsReplicas(reply: unknown): boolean {
    return failureIn(reply) === undefined && this.operation.needsReplicas!(reply);
  }

  private finish(connection: Connection, replies: unknown[], shortfall: SendFailure | undefined): void {
    const { requests } = this;
    if (replies.length < requests.length)
      return this.fail(new SendFailure('outage', 'an earlier copy of the call failed part way'));
    if (!this.end(connection)) return;
    requests.forEach((request, index) => {
      const reply = replies[index];
      const failure = failureIn(reply);
      if (failure !== undefined) request.fail(this.errorFor(request, failure));
      else if (shortfall && this.needsReplicas(reply)) request.fail(this.errorFor(request, shortfall, true));
      else request.resolve(reply);
    });
    if (this.receipt === undefined) return;
    // An unconfirmed change may not survive a failover. Its receipt is wherever the change is.
    if (requests.some(({ failed }, index) => failed && failureIn(replies[index]) === undefined)) {
      this.dispatcher.receipts.revoke(this.receipt, requests);
    } else if (this.sends === 1) {
      // After a resend the receipt stays until it expires, since the other copy may still run.
      this.dispatcher.receipts.discard(this.receipt);
    }
  }

  private async recover(error: unknown, tries: number): Promise<void> {
    const { connection } = this;
    const { connections } = this.dispatcher;
    const { topology } = connections;
    const isUnrun = isRefusal(error);
    const failure =
      !isUnrun && connection?.state === 'closed'
        ? SendFailure.from(connection.reason!, 'outage')
        : SendFailure.of(error);
    const { kind, message } = (this.failure = failure);
    this.redirect = undefined;
    this.waitingSince = Infinity;
    // A move may take long, and must not hold up the release that others are waiting for.
    this.moveTo(SLOT_IS_MOVING.test(message) ? 'past' : undefined);
    if (isUnrun) connection!.heardAt = now();
    if (kind === 'demoted' && connection?.state === 'ready') {
      connection.closeAsUnfit(message);
      connections.reconnect(this.address!, message);
    }
    if (kind !== 'demoted' && isUnrun) this.countSends(-1);

    const [code, , target] = message.split(' ');
    if (message.includes('CROSSSLOT')) return this.splitBySlot(message);
    // The first try may have used a password that has since been changed.
    if (failure.isFinal && !(kind === 'misconfigured' && topology.clustered && tries === 0))
      return this.fail(failure);
    if (kind === 'passing' && this.operation.failsFast && tries >= FAIL_FAST_TRIES)
      return this.fail(new SendFailure('outage', message));
    if (code === 'MOVED' || code === 'ASK') {
      const address = topology.translate(target!, this.address!);
      if (address === undefined && tries > 0)
        return this.fail(
          new SendFailure('misconfigured', 'it is part of a cluster', 'Use the `cluster` option'),
        );
      // The master has moved behind its address, and our connections still lead to the old one.
      if (code === 'MOVED' && (address ?? this.address) === this.address && connection!.state === 'ready')
        connections.reconnect(this.address!, message);
      if (address !== undefined) this.redirect = { address, asking: code === 'ASK' };
      if (code === 'MOVED') void topology.refresh();
    } else if (code === 'NOSCRIPT') {
      connection!.loadedScripts.clear();
    } else if (SLOT_IS_MOVING.test(message) && this.requests.length > 1 && this.receipt === undefined) {
      // Sent singly, each request finds all its keys on either the old or the new master.
      return this.split();
    } else if (kind !== 'passing' && connection !== undefined) {
      await topology.refresh();
    }
    if (tries > 0) await sleep(Math.min(MAX_RETRY_DELAY, 5 * tries ** 2));
  }

  /** The endpoint has shards behind it. No copy of this batch can have run, so its receipt is void. */
  private splitBySlot(reason: string): void {
    this.dispatcher.connections.topology.sharded = true;
    if (this.requests.length > 1) return this.split();
    this.fail(
      new SendFailure('refused', reason, 'Behind this endpoint, braces in a name must form a hash tag'),
    );
  }

  private split(): void {
    const { operation, requests } = this;
    for (const request of requests) {
      const single = new Batch(
        this.dispatcher,
        operation,
        this.dispatcher.connections.topology.slotOf(request.keys[0]!),
      );
      single.add(request);
      this.dispatcher.start(single, this.deadline);
    }
    this.end();
  }

  /** Counts the copies that may take effect. One that Redis refused without running it is subtracted. */
  private countSends(change: number): void {
    this.sends += change;
    for (const request of this.requests) request.sends += change;
  }

  private fail(failure: SendFailure): void {
    this.abort((request) => this.errorFor(request, failure));
  }

  private end(ranOn?: Connection): boolean {
    if (this.done) return false;
    this.done = true;
    this.moveTo('past');
    this.dispatcher.ended(this, ranOn);
    return true;
  }

  private errorFor({ keys }: Request<unknown>, failure: SendFailure, mayHaveRun?: boolean): Error {
    const server =
      this.address === undefined ? this.dispatcher.connections.topology.name : `Redis at ${this.address}`;
    return failure.toError(server, keys[0], mayHaveRun);
  }
}

function failureIn(reply: unknown): SendFailure | undefined {
  return typeof reply === 'string' && reply.startsWith('!')
    ? SendFailure.from(reply.slice(1), 'refused')
    : undefined;
}

import { Table } from '../table.js';
import type { Setback } from './failures.js';
import type { Link } from './link.js';
import type { Operation } from './operation.js';
import type { Request } from './request.js';

/** The requests of one operation that travel in one command, and their place among other batches. */
export class Batch {
  readonly keys: string[] = [];
  readonly args: string[] = [];
  readonly requests: Request<unknown>[] = [];
  /** The batches that must run first, because they have an earlier request for one of these names. */
  readonly earlier = new Set<Batch>();
  /** What last stood in its way. */
  setback: Setback | undefined;
  /** The link on which it awaits its answer, or 'past' once no batch has to wait for it. */
  private place: Link | 'past' | undefined;
  private readonly followers: (() => void)[] = [];

  /** @param number Grows with each batch. Only lower numbers are waited for, so there is no cycle. */
  constructor(
    readonly operation: Operation<unknown>,
    readonly slot: number,
    readonly number = 0,
  ) {}

  add(request: Request<unknown>): void {
    this.requests.push(request);
    for (const key of request.keys) this.keys.push(key);
    for (const argument of request.args) this.args.push(`${argument}`);
  }

  /** An earlier batch that this one could overtake on that link. One socket keeps its own order. */
  blockerOn(link: Link): Batch | undefined {
    for (const batch of this.earlier) if (batch.place !== 'past' && batch.place !== link) return batch;
    return undefined;
  }

  moveTo(place: Link | 'past' | undefined): void {
    if (this.place === 'past') return;
    this.place = place;
    if (place === 'past') this.earlier.clear();
    for (const wake of this.followers.splice(0)) wake();
  }

  moved(): Promise<void> {
    return new Promise((resolve) => this.followers.push(resolve));
  }
}

/**
 * Packs the requests of one tick into few batches, and keeps those for one name (a request's first
 * key) in order. A renewal waits for nothing, as its lease may not outlast the wait.
 */
export class Batcher {
  private filling = new Map<Operation<unknown>, Map<number, Batch[]>>();
  private begun: Batch[] = [];
  private readonly lastCalls = new Table<string | undefined, Batch>();
  private readonly lastRenewals = new Table<string | undefined, Batch>();
  private count = 0;

  constructor(private readonly send: (batch: Batch) => void) {}

  add(operation: Operation<unknown>, slot: number, request: Request<unknown>): void {
    const [name] = request.keys;
    const call = operation.renews ? undefined : this.lastCalls.get(name);
    const renewal = operation.renews ? undefined : this.lastRenewals.get(name);
    const open = this.openBatches(operation, slot);
    // The first that is late enough, which leaves the later ones to the next requests for this name.
    const least = Math.max(call?.number ?? 0, renewal?.number ?? 0);
    const index = open.findLastIndex(({ number }) => number < least) + 1;
    const batch = (open[index] ??= this.begin(operation, slot));

    batch.add(request);
    if (call !== undefined && call !== batch) batch.earlier.add(call);
    if (renewal !== undefined) batch.earlier.add(renewal);
    if (name !== undefined) this.lastOf(operation).set(name, batch);
    if (batch.requests.length < operation.batchSize) return;
    open.splice(index, 1);
    this.send(batch);
  }

  flush(): void {
    const batches = this.begun.filter(({ requests, operation }) => requests.length < operation.batchSize);
    this.begun = [];
    this.filling = new Map();
    for (const batch of batches) this.send(batch);
  }

  forget(batch: Batch): void {
    const last = this.lastOf(batch.operation);
    for (const { keys } of batch.requests) if (last.get(keys[0]) === batch) last.delete(keys[0]);
    batch.moveTo('past');
  }

  private lastOf(operation: Operation<unknown>): Table<string | undefined, Batch> {
    return operation.renews ? this.lastRenewals : this.lastCalls;
  }

  private openBatches(operation: Operation<unknown>, slot: number): Batch[] {
    if (this.filling.size === 0) process.nextTick(() => this.flush());
    let bySlot = this.filling.get(operation);
    if (bySlot === undefined) this.filling.set(operation, (bySlot = new Map()));
    let batches = bySlot.get(slot);
    if (batches === undefined) bySlot.set(slot, (batches = []));
    return batches;
  }

  private begin(operation: Operation<unknown>, slot: number): Batch {
    const batch = new Batch(operation, slot, ++this.count);
    this.begun.push(batch);
    return batch;
  }
}

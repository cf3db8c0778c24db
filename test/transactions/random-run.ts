// Four processes, each on another library, carry out seeded plans while some of them are killed.
import { setTimeout as sleep } from 'node:timers/promises';
import { Random } from '../chaos/random.js';
import type { LibraryName } from './app/libraries/index.js';
import { attempt, call, fail, newTransaction, savepoint, type Step, transaction, work } from './app/plan.js';
import type { Price } from './app/shop.js';
import type { Replica } from './replica.js';
import { ITEMS, type Servers } from './use-servers.js';

const LIBRARIES: LibraryName[] = ['typeorm', 'typeorm-transactional', 'nestjs-cls', 'kysely'];
/** Each needs a connection for every level of nesting, and all must fit in the pool. */
const CALLERS_PER_PROCESS = 2;
const MAX_DEPTH = 3;
const IDS = Array.from({ length: ITEMS }, (_, id) => id);

export interface RunOptions {
  seed: string;
  plans: number;
  kills: number;
  follow: boolean;
}

export interface Findings {
  /** Committed increments that the counters do not show. */
  lostUpdates: number;
  /** Reads older than what was committed when they began. */
  staleReads: number;
  /** Reads of a price that was never committed. */
  dirtyReads: number;
  /** Rejections that neither the plan, a kill nor a lost lease explains. */
  errors: string[];
  done: { increments: number; prices: number; reads: number; kills: number };
}

export async function randomRun(servers: Servers, options: RunOptions): Promise<Findings> {
  const random = new Random(options.seed);
  const start = (library: LibraryName) =>
    servers.replica(library, { follow: options.follow, lockWatchdogTimeout: '3s' });
  const replicas = LIBRARIES.map(start);
  const planner = new Planner(random);
  const plans = Array.from({ length: options.plans }, () => planner.plan());
  const killAt = new Map<number, number>();
  for (let kill = 1; kill <= options.kills; kill++) {
    killAt.set(
      Math.floor((kill * options.plans) / (options.kills + 1)),
      Math.floor(random.between(0, replicas.length)),
    );
  }

  const reads: (Price & { id: number; committed: number })[] = [];
  const errors: string[] = [];
  const killed = new Set<Replica>();
  let next = 0;

  async function on<T>(seat: number, plan: Step): Promise<T | undefined> {
    const replica = await replicas[seat]!;
    return replica.run<T>(plan).catch((error: Error) => {
      // On a busy machine a short lease can run out, and the rollback is then right.
      if (!killed.has(replica) && error.name !== 'LockLostError')
        errors.push(`${LIBRARIES[seat]}: ${error.name}: ${error.message}`);
      return undefined;
    });
  }

  async function replace(seat: number, old: Promise<Replica>): Promise<Replica> {
    killed.add(await old);
    await (await old).worker.kill();
    return start(LIBRARIES[seat]!);
  }

  async function write(seat: number): Promise<void> {
    while (next < plans.length) {
      const victim = killAt.get(next);
      if (victim !== undefined) replicas[victim] = replace(victim, replicas[victim]!);
      await on(seat, plans[next++]!);
    }
  }

  async function readAll(seat: number): Promise<void> {
    const rows = await servers.rows('SELECT id, version FROM prices');
    await Promise.all(
      rows.map(async ({ id, version }) => {
        const price = await on<Price>(seat, call('price', id));
        if (price) reads.push({ ...price, id, committed: version });
      }),
    );
  }

  async function read(seat: number): Promise<void> {
    while (next < plans.length) await readAll(seat).then(() => sleep(20));
  }

  await Promise.all(replicas);
  const seats = [...LIBRARIES.keys()];
  const callers = seats.flatMap((seat) => Array.from({ length: CALLERS_PER_PROCESS }, () => write(seat)));
  await Promise.all([...callers, ...seats.map(read)]);
  await Promise.all(seats.map(readAll));

  // One statement, since a killed process's commit may still be landing.
  const [{ increments, counted }] = await servers.rows(
    'SELECT (SELECT count(*) FROM changes)::int AS increments, (SELECT sum(value) FROM counters)::int AS counted',
  );
  const textOf = ({ id, amount, version }) => `${id} ${amount} ${version}`;
  const committed = new Set((await servers.rows('SELECT * FROM past_prices')).map(textOf));
  return {
    lostUpdates: increments - counted,
    staleReads: reads.filter((price) => price.version < price.committed).length,
    dirtyReads: reads.filter((price) => !committed.has(textOf(price))).length,
    errors,
    done: { increments, prices: committed.size - ITEMS, reads: reads.length, kills: killed.size },
  };
}

/** Every plan touches the rows in one order, each at most once, so that no two can deadlock. */
class Planner {
  private lastAmount = 100;

  constructor(private readonly random: Random) {}

  plan(): Step {
    const { random } = this;
    const changes = [
      ...IDS.map((id) => [call('increment', id)]),
      ...IDS.map((id) => this.changePrice(id)),
    ].filter(() => random.chance(0.3));
    return random.chance(0.1) ? attempt(...changes.flat()) : this.nest(transaction, changes, 1);
  }

  private changePrice(id: number): Step[] {
    const write = call(this.random.pick(['evictPrice', 'putPrice'] as const), id, ++this.lastAmount);
    return this.random.chance(0.5) ? [write, call('price', id)] : [write];
  }

  private nest(open: typeof transaction, changes: Step[][], depth: number): Step {
    const { random } = this;
    const steps: Step[] = [];
    for (let index = 0; index < changes.length;) {
      const group = changes.slice(index, (index += Math.ceil(random.between(0, 2))));
      const inner = random.pick([transaction, savepoint, newTransaction]);
      steps.push(
        ...(depth < MAX_DEPTH && random.chance(0.5) ? [this.nest(inner, group, depth + 1)] : group.flat()),
      );
    }
    steps.push(work(random.between(0, 8)));
    // A call that has joined its caller's transaction cannot roll back alone.
    const rollsBack = (depth === 1 || open !== transaction) && random.chance(0.25);
    return rollsBack ? attempt(open(...steps, fail)) : open(...steps);
  }
}

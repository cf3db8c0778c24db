// Seeded plans compose transactions, savepoints, retries, caught errors, locks, @Once and cache writes. After each,
// the database is checked against the records and the cache.
import { describe, expect, test } from '@jest/globals';
import { Random } from '../chaos/random.js';
import type { Fault } from './styles/faulty.jobs.js';
import type { Cell, Step } from './styles/plan.js';
import { IDS, useReplicas } from './styles/use-replicas.js';

const SEED = process.env.TEST_SEED ?? '1';
const PLANS = Number(process.env.TEST_PLANS ?? 40);
const MAX_DEPTH = 4;

const { a, b, boot, payments, redis, value } = useReplicas('transactions/styles/faulty.jobs.js');

class Planner {
  private last = 0;
  /** A row is written once in a plan, since an inner transaction would wait for its caller's write. */
  private rows: number[] = [];
  paid: number[] = [];

  constructor(
    private readonly random: Random,
    private readonly isMongo: boolean,
  ) {}

  plan(): Step {
    [this.rows, this.paid] = [[...IDS], []];
    return this.mayFail('transaction', 1);
  }

  private steps(depth: number): Step[] {
    return Array.from({ length: Math.ceil(this.random.between(0, 3)) }, () => this.step(depth));
  }

  private mayFail(kind: 'transaction' | 'savepoint', depth: number): Step {
    const steps = this.steps(depth);
    if (this.random.chance(0.6)) return [kind, ...steps];
    return ['attempt', [kind, ...steps, ['fail']]];
  }

  private step(depth: number): Step {
    const { random } = this;
    const row = (): number => this.rows.pop() ?? 1e6 + ++this.last;
    const lock = (): string => `lock ${++this.last}`;
    const pay = (): Step => {
      this.paid.push(++this.last);
      return ['pay', this.last];
    };
    const withRow = (make: (id: number) => Step) => (): Step => (this.rows.length > 0 ? make(row()) : pay());
    const leaves = [
      pay,
      pay,
      withRow((id) => [random.pick(['setPrice', 'putPrice'] as const), id, ++this.last]),
      withRow((id) => ['all', ['setPrice', id, ++this.last], ['price', id]]),
      (): Step => {
        const [x, y] = [lock(), lock()];
        const write = (first: string, second: string): Step => [
          'evicting',
          row(),
          ['locked', first, ['work', 5]],
          ['locked', second],
        ];
        return ['together', write(x, y), write(y, x)];
      },
    ];
    const branches: (() => Step)[] = [
      () => this.mayFail('transaction', depth + 1),
      () => ['locked', lock(), ...this.steps(depth + 1)],
      () => ['attempt', ['evicting', row(), ...this.steps(depth + 1), ['fail']]],
      this.isMongo
        ? withRow((id) => ['all', pay(), ['conflict', id], ['evict', id]])
        : () => this.mayFail('savepoint', depth + 1),
      // The application's own retry.
      () => {
        const work = pay();
        return ['all', ['attempt', ['transaction', work, ['fail']]], ['transaction', work]];
      },
    ];
    return random.pick(depth < MAX_DEPTH && random.chance(0.55) ? branches : leaves)();
  }
}

/** Gives what went wrong with the first plan that anything did. */
async function findViolation(cell: Cell, fault: Fault | null): Promise<string | undefined> {
  await boot(cell);
  await a.worker.run('inject', fault);
  const planner = new Planner(new Random(SEED), cell[1] === 'mongodb');
  const readAll: Step = ['together', ...IDS.map((id): Step => ['price', id])];
  const expected: number[] = [];

  for (let count = 0; count < PLANS; count++) {
    const plan = planner.plan();
    const where = `in ${JSON.stringify(plan)}`;
    await b.run(readAll);
    const error = await a.run(plan).then(
      () => undefined,
      (error: Error) => error.name,
    );
    if (error) return `${error} ${where}`;

    // Every payment is delivered again, and must then be stored exactly once.
    await b.run(...planner.paid.map((payment): Step => ['pay', payment]));
    expected.push(...planner.paid);
    const stored = await payments();
    if (stored.join() !== expected.join())
      return `${stored.length < expected.length ? 'A lost' : 'A double'} payment ${where}`;
    const [served, rows] = [await b.run<number[]>(readAll), await Promise.all(IDS.map(value))];
    if (served.join() !== rows.join()) return `A stale price ${where}`;
    if ((await redis.admin.keys('lock *')).length > 0) return `A lock left behind ${where}`;
  }
  return undefined;
}

const TYPEORM: Cell = ['TypeORM', 'postgres', 'callback'];
const PRISMA: Cell = ['Prisma', 'postgres', 'callback'];
const MONGOOSE: Cell = ['Mongoose', 'mongodb', 'callback'];

test.each<Cell>([TYPEORM, PRISMA, MONGOOSE, ['TypeORM', 'postgres', 'by hand']])(
  `seed ${SEED} finds nothing wrong with %s on %s, %s`,
  async (...cell) => {
    expect(await findViolation(cell, null)).toBeUndefined();
  },
  600_000,
);

describe('the same run notices', () => {
  test.each<[Fault, Cell, RegExp]>([
    ['a savepoint has no outcome of its own', TYPEORM, /^A lost payment/],
    ['a savepoint has no outcome of its own', PRISMA, /^A lost payment/],
    ['an attempt that is retried counts as committed', MONGOOSE, /^A lost payment/],
    ['an inner transaction fails with the outer one', TYPEORM, /^A double payment/],
    ['a cache write opens a unit', TYPEORM, /^DeadlockError/],
  ])('if %s (%j)', async (fault, cell, violation) => {
    expect(await findViolation(cell, fault)).toMatch(violation);
  });
});

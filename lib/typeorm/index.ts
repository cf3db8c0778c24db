import { checkObject } from '../core/arguments.js';
import { InvalidArgumentError } from '../core/errors.js';
import { unitOfWork } from '../transactions/unit-of-work.js';

/** What is needed of TypeORM's `DataSource`. */
export interface TypeOrmDataSource {
  readonly manager: object;
  createEntityManager(): object;
}

type Callback = (...args: unknown[]) => unknown;

interface Manager {
  readonly queryRunner?: { readonly isTransactionActive: boolean };
}

/** These open a transaction of their own, in which entity listeners and subscribers run. */
const PERSISTING = ['save', 'remove', 'softRemove', 'recover'];
// A registered symbol, because an app can load both the ESM and the CommonJS build.
const FOLLOWED = Symbol.for('nestjs-redisson.followed');

/**
 * Makes each transaction of this data source a unit of work, those of typeorm-transactional included: its locks are kept
 * until it ends, and checked before it commits. Changes the data source and returns it.
 */
export function followTransactions<Source extends TypeOrmDataSource>(dataSource: Source): Source {
  checkObject(dataSource, 'The argument of followTransactions()');
  if (typeof dataSource.createEntityManager !== 'function' || typeof dataSource.manager !== 'object') {
    throw new InvalidArgumentError(
      "followTransactions() from 'nestjs-redisson/typeorm' takes a DataSource, not its options, a manager or a promise. " +
        "For an adapter of @nestjs-cls/transactional, import it from 'nestjs-redisson/nestjs-cls'.",
    );
  }
  if (FOLLOWED in dataSource) return dataSource;
  Object.defineProperty(dataSource, FOLLOWED, { value: true });

  // `dataSource.transaction` ends in the first manager, and every query runner gets a new one.
  followManager(dataSource.manager);
  wrap(dataSource, 'createEntityManager', (create) => followManager(create() as Manager));
  return dataSource;
}

function followManager(manager: Manager): Manager {
  // Inside a transaction nothing more is committed: `transaction` only sets a savepoint.
  const joins = (): boolean => manager.queryRunner?.isTransactionActive === true;

  wrap(manager, 'transaction', (start, args) => {
    if (joins()) return start();
    return unitOfWork(({ confirm }) => {
      const confirming = (work: Callback) => async (transactional: unknown) => {
        const result = await work(transactional);
        await confirm();
        return result;
      };
      // The callback comes first, or after the isolation level.
      return start(args.map((arg) => (typeof arg === 'function' ? confirming(arg as Callback) : arg)));
    });
  });
  for (const name of PERSISTING)
    wrap(manager, name, (persist) => (joins() ? persist() : unitOfWork(() => persist())));
  return manager;
}

/** Replaces a method of this one object. `around` calls the original, with the same arguments unless it gives others. */
function wrap(
  target: object,
  name: string,
  around: (original: (args?: unknown[]) => unknown, args: unknown[]) => unknown,
): void {
  const own: unknown = Object.getOwnPropertyDescriptor(target, name)?.value;
  Object.defineProperty(target, name, {
    configurable: true,
    writable: true,
    value(this: unknown, ...given: unknown[]) {
      // Looked up now, since tracing libraries patch the prototype, perhaps after us.
      const original = (own ?? Reflect.get(Object.getPrototypeOf(target) as object, name)) as Callback;
      return around((args = given) => original.apply(this, args), given);
    },
  });
}

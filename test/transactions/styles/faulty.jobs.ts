// The same replica, with a way to undo one of the library's protections, so that a test can be shown to notice.
import { unitOfWork } from 'nestjs-redisson';

export * from './jobs.js';

export type Fault = keyof typeof faults;

const load = (path: string) => import(new URL(path, import.meta.resolve('nestjs-redisson')).href);
const { FollowedTransaction } = await load('transactions/followed-transaction.js');
const { Work } = await load('transactions/work.js');
const { TransactionWrites } = await load('cache/transaction-writes.js');

const restore: (() => void)[] = [];

function replace(prototype: object, name: string, make: (original) => unknown): void {
  const original = prototype[name];
  if (typeof original !== 'function') throw new Error(`There is no ${name}() to replace`);
  prototype[name] = make(original);
  restore.push(() => (prototype[name] = original));
}

const faults = {
  'a savepoint has no outcome of its own'() {
    replace(FollowedTransaction.prototype, 'moveSavepoint', () => () => {});
    replace(FollowedTransaction.prototype, 'savepoint', () => () => () => {});
  },
  'an attempt that is retried counts as committed'() {
    replace(
      FollowedTransaction.prototype,
      'rollBack',
      (original) =>
        async function (this: InstanceType<typeof FollowedTransaction>, rollBack) {
          if (this.isRetried) await this.end(true);
          return original.call(this, rollBack);
        },
    );
    replace(
      FollowedTransaction.prototype,
      'run',
      (original) =>
        function (this: InstanceType<typeof FollowedTransaction>, fn) {
          return original.call(this, fn).catch((error) => {
            this.isRetried = error.errorLabels?.includes('TransientTransactionError');
            throw error;
          });
        },
    );
  },
  'an inner transaction fails with the outer one'() {
    replace(
      Work.prototype,
      'decide',
      () =>
        function (this: InstanceType<typeof Work>) {
          return this.callers;
        },
    );
  },
  'a cache write opens a unit'() {
    replace(
      TransactionWrites.prototype,
      'write',
      (original) =>
        function (this: unknown, ...args) {
          return unitOfWork(() => original.apply(this, args));
        },
    );
  },
};

export function inject(_: unknown, fault: Fault | null): void {
  for (const each of restore.splice(0)) each();
  if (fault) faults[fault]();
}

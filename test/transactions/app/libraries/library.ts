import type { DynamicModule } from '@nestjs/common';

export const POOL_SIZE = 10;

export interface TransactionOptions {
  /** Default: join the caller's transaction, if there is one. */
  propagation?: 'new' | 'savepoint';
  isolation?: 'REPEATABLE READ';
}

export interface Library {
  imports: DynamicModule[];
  Transactional: (options?: TransactionOptions) => MethodDecorator;
  /** Runs in the call chain's transaction, if it has one. */
  query: <Row>(sql: string, parameters?: unknown[]) => Promise<Row[]>;
}

export interface Setup {
  url: string;
  /** False leaves out `followTransactions` or `unitOfWork`, for a client that is not a provider. */
  follow: boolean;
}

export type Work = () => Promise<unknown>;

export const optionsFor = (url: string) => ({ type: 'postgres' as const, url, poolSize: POOL_SIZE });

/** For libraries that have no decorator of their own. */
export function decoratorOf(run: (options: TransactionOptions, work: Work) => Promise<unknown>) {
  return (options: TransactionOptions = {}): MethodDecorator =>
    (_target, _key, descriptor: PropertyDescriptor) => {
      const method = descriptor.value;
      descriptor.value = function (...args: unknown[]) {
        return run(options, () => method.apply(this, args));
      };
    };
}

// What a test asks a replica to do. A plan travels as JSON, and its result is that of its last step.
import type { TransactionOptions } from './libraries/library.js';
import type { Shop } from './shop.js';

export type Step =
  | { do: 'call'; method: keyof Shop; args: unknown[] }
  | { do: 'transaction'; options: TransactionOptions; steps: Step[] }
  | { do: 'locked'; name: string; steps: Step[] }
  | { do: 'attempt' | 'together'; steps: Step[] }
  | { do: 'mark' | 'stop'; name: string }
  | { do: 'work'; millis: number }
  | { do: 'fail' };

export const FAILURE = 'The plan fails here';

const transactionWith =
  (options: TransactionOptions) =>
  (...steps: Step[]): Step => ({ do: 'transaction', options, steps });

export const transaction = transactionWith({});
export const newTransaction = transactionWith({ propagation: 'new' });
export const savepoint = transactionWith({ propagation: 'savepoint' });
export const repeatableRead = transactionWith({ isolation: 'REPEATABLE READ' });

export const call = (method: keyof Shop, ...args: unknown[]): Step => ({ do: 'call', method, args });
export const locked = (name: string, ...steps: Step[]): Step => ({ do: 'locked', name, steps });
/** Goes on after a `fail` among its steps. */
export const attempt = (...steps: Step[]): Step => ({ do: 'attempt', steps });
/** Starts its steps at once. */
export const together = (...steps: Step[]): Step => ({ do: 'together', steps });
/** Tells the test that the plan has come this far. */
export const mark = (name: string): Step => ({ do: 'mark', name });
/** Stands for whatever else a transaction does, such as charging a card. */
export const work = (millis: number): Step => ({ do: 'work', millis });
export const fail: Step = { do: 'fail' };

// What a test asks a replica to do. A plan travels as JSON, and its result is that of its last step.
import type { ClientName, DatabaseName, Isolation } from './clients.js';

/** By hand, the handle is either an argument of the decorated methods or out of the library's sight. */
export type Style = 'callback' | 'by hand' | 'by hand, with the handle hidden';
export type Cell = readonly [client: ClientName, database: DatabaseName, style: Style];

export type Step =
  /** A transaction. Inside another, it is a new one on a connection of its own. */
  | ['transaction' | Isolation | 'savepoint' | 'unitOfWork', ...Step[]]
  /** Goes on after a `fail`, or starts its steps at once, or gives all their results. */
  | ['attempt' | 'together' | 'all', ...Step[]]
  /** Decorated methods that run the steps. */
  | ['locked' | 'readLocked' | 'once' | 'evicting', name: string | number, ...Step[]]
  /** Takes and releases several names together. */
  | ['multiLock', names: string[], waitTime: number]
  /** Decorated methods on one row. */
  | ['reserve' | 'price' | 'pay', id: number]
  | ['setPrice' | 'putPrice', id: number, value: number]
  /** Not decorated. */
  | ['read' | 'evict' | 'conflict', id: number]
  | ['write' | 'insert', id: number, value: number]
  /** `reserve`, without the handle whatever the style. */
  | ['reserveUnseen', id: number]
  | ['stop', name: string]
  | ['work', millis: number]
  | ['ignoreError', Step]
  | ['fail'];

export const FAILURE = 'The plan fails here';
/** Rows from here up are payments, each with its payment's number as its value. */
export const FIRST_PAYMENT = 1000;

import { quote } from '../../core/errors.js';

/** Turns values into the text that is stored, and back. `decode` should throw on text it cannot read. */
export interface Codec<T> {
  encode(value: T): string;
  decode(text: string): T;
}

/** Something in a value that would not come back as it is. */
export interface Change {
  /** Completes "The value …", and ends with advice. */
  readonly description: string;
  /** Handing out the changed value could expose a field that its class hides. */
  readonly isUnsafe: boolean;
}

/** A codec that also reports what it changes. It throws on what it cannot hold at all. */
export interface Format<T = unknown> {
  encode(value: T, report: (change: Change) => void): string;
  decode(text: string): T;
}

/** Names a place in a value by its own key alone, since an index or an outer key may be data. */
export function at(key: string): string {
  return key === '' || /^\d+$/.test(key) ? '' : ` in ${quote(key)}`;
}

/** The name in `[object Name]`. Unlike `instanceof`, it is the same in every realm, Jest's included. */
export function kindOf(value: object): string {
  return Object.prototype.toString.call(value).slice('[object '.length, -1);
}

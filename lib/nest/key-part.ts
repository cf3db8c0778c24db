import { createHash } from 'node:crypto';
import { types } from 'node:util';
import { InvalidArgumentError } from '../core/errors.js';

/** Deeper than any query, and reached at once by a circular one. */
const MAX_DEPTH = 32;
/** Text that could be taken for one of the marks in `optionalPart`. */
const LOOKS_LIKE_MARK = /^\(+(none|null|empty)\)$/;

/** A value as text in a key. Undefined if it has no text that sets it apart from other values. */
export function textOf(value: unknown): string | undefined {
  if (typeof value === 'string') return value === '' ? undefined : value;
  if (Number.isFinite(value) || typeof value === 'bigint' || typeof value === 'boolean') return String(value);
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return undefined;
  if (types.isUint8Array(value)) return Buffer.from(value).toString('hex') || undefined;
  try {
    // A date's toString() drops the milliseconds, and differs between time zones.
    const text: unknown = isDate(value) ? value.toISOString() : (value as { toString(): unknown }).toString();
    // U+FFFD stands for any bytes that were not text.
    return typeof text === 'string' && !/^$|\[object |\uFFFD/.test(text) ? text : undefined;
  } catch {
    return undefined;
  }
}

/** Each way to be absent gets a mark of its own, since `null` often asks for other rows than `undefined`. */
export function optionalPart(value: unknown, toText: typeof textOf): string | undefined {
  if (value === undefined) return '(none)';
  if (value === null) return '(null)';
  if (value === '') return '(empty)';
  const text = toText(value);
  return text !== undefined && LOOKS_LIKE_MARK.test(text) ? `(${text}` : text;
}

/** The same for equal data, whatever the order of its properties. Keys in Redis depend on this never changing. */
export function hashOf(value: unknown): string | undefined {
  if (value === undefined || value === null) return undefined;
  return createHash('sha256').update(serialize(value, 0)).digest('base64url');
}

function serialize(value: unknown, depth: number): string {
  if (depth > MAX_DEPTH) throw new InvalidArgumentError(`data that is circular or over ${MAX_DEPTH} deep`);
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value === 'function' || typeof value === 'symbol') throw unhashable(`a ${typeof value}`);
  if (typeof value !== 'object' || value === null) return String(value);
  if (Array.isArray(value)) return `[${Array.from(value, (item) => serialize(item, depth + 1)).join()}]`;
  const text = textOf(value);
  if (text !== undefined) return `<${JSON.stringify(text)}>`;
  if (hidesData(value)) throw unhashable('an object whose contents are not named properties');
  const properties = Object.entries(value)
    .filter(([, item]) => item !== undefined)
    .map(([name, item]) => `${JSON.stringify(name)}:${serialize(item, depth + 1)}`);
  return `{${properties.sort().join()}}`;
}

/** A Map, an invalid Date, symbol keys, or a class with methods and only private fields. */
function hidesData(value: object): boolean {
  if (Object.prototype.toString.call(value) !== '[object Object]') return true;
  if (Object.getOwnPropertySymbols({ ...value }).length > 0) return true;
  if (Object.keys(value).length > 0) return false;
  let prototype: unknown = Object.getPrototypeOf(value);
  for (; prototype && Object.getPrototypeOf(prototype); prototype = Object.getPrototypeOf(prototype)) {
    if (Object.getOwnPropertyNames(prototype).some((name) => name !== 'constructor')) return true;
  }
  return false;
}

function unhashable(what: string): InvalidArgumentError {
  return new InvalidArgumentError(`data with ${what}`);
}

/** A Date, or the like from Day.js or Moment. */
function isDate(value: object): value is { toISOString(): unknown } {
  return typeof Reflect.get(value, 'toISOString') === 'function';
}

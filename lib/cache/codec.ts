import { InvalidArgumentError, messageOf, quote } from '../core/errors.js';

/** Turns values into the text that is stored, and back. `decode` should throw on text it cannot read. */
export interface Codec<T> {
  encode(value: T): string;
  decode(text: string): T;
}

/** Starts every entry that is not a value. JSON never starts with it, and other codecs must not. */
export const MARKER = '\0';
const UNDEFINED = `${MARKER}undefined`;

export function isFillMarker(text: string): boolean {
  return text.startsWith(`${MARKER}fill `);
}

/** What JSON would silently turn into `{}`, `null` or nothing. */
function refuseLossy(_key: string, value: unknown): unknown {
  if (typeof value === 'number' && !Number.isFinite(value)) throw new Error(`JSON has no ${value}`);
  if (typeof value === 'function' || typeof value === 'symbol')
    throw new Error(`JSON has no ${typeof value}`);
  if (typeof value === 'object' && value !== null && !Array.isArray(value)) {
    const kind = Object.prototype.toString.call(value).slice('[object '.length, -1);
    if (LOSSY_KINDS.test(kind)) throw new Error(`JSON has no ${kind}`);
  }
  return value;
}

const LOSSY_KINDS = /^(Map|Set|WeakMap|WeakSet|RegExp|Error|Promise|ArrayBuffer|\w+Array|\w*Generator)$/;

export const JSON_CODEC: Codec<unknown> = {
  encode: (value) => JSON.stringify(value, refuseLossy),
  decode: (text) => JSON.parse(text) as unknown,
};

/** Returned by `decodeEntry` for anything that is not a readable value. */
export const MISS = Symbol('miss');

export function decodeEntry<T>(codec: Codec<T>, text: string | null): T | typeof MISS {
  if (text === null) return MISS;
  if (text.startsWith(MARKER)) return text === UNDEFINED ? (undefined as T) : MISS;
  try {
    return codec.decode(text);
  } catch {
    return MISS;
  }
}

/** The text to store, and the value as a later hit will return it. */
export function encodeEntry<T>(codec: Codec<T>, value: T, key: string): { text: string; value: T } {
  if (value === undefined) return { text: UNDEFINED, value };
  try {
    const text = codec.encode(value);
    if (typeof text !== 'string' || text.startsWith(MARKER) || !text.isWellFormed()) {
      throw new Error('the codec must return a well-formed string that does not start with NUL');
    }
    return { text, value: codec.decode(text) };
  } catch (cause) {
    throw new InvalidArgumentError(
      `The value for the cache key ${quote(key)} cannot be stored: ${messageOf(cause)}. The entry is left empty. Return plain data, or give the cache a codec.`,
      { cause },
    );
  }
}

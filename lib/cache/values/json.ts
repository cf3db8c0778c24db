import { classOf, lossOfClass } from './classes.js';
import { at, type Change, type Format, kindOf } from './format.js';

/** What JSON would turn into `{}`. */
const LOSSY_KINDS = /^(Map|Set|WeakMap|WeakSet|RegExp|Error|Promise|ArrayBuffer|\w+Array|\w*Generator)$/;

function refuseLossy(value: unknown): void {
  if (typeof value === 'number' && !Number.isFinite(value)) throw new Error(`JSON has no ${value}`);
  if (typeof value === 'function' || typeof value === 'symbol')
    throw new Error(`JSON has no ${typeof value}`);
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return;
  if (LOSSY_KINDS.test(kindOf(value))) throw new Error(`JSON has no ${kindOf(value)}`);
}

function altered(what: string, key: string, into: string, advice = 'Use richCodec'): Change {
  return { description: `has ${what}${at(key)}, which comes back as ${into}. ${advice}.`, isUnsafe: false };
}

/** @param json What `toJSON` made of the original, or else the original. */
function changeOf(holder: object, key: string, original: unknown, json: unknown): Change | undefined {
  if (typeof original !== 'object' || original === null) {
    if (typeof original === 'bigint') return altered('a BigInt', key, 'what its toJSON() returns');
    if (original === undefined && Array.isArray(holder)) return altered('undefined in a list', key, 'null');
    return Object.is(original, -0) ? altered('-0', key, '0') : undefined;
  }
  if (Buffer.isBuffer(original)) return altered('a Buffer', key, 'a plain object');
  const type = classOf(original);
  const loss = type && lossOfClass(type, original, key);
  if (loss?.isUnsafe) return loss;
  if (type === undefined && kindOf(original) === 'Date')
    return json === null ? altered('an invalid Date', key, 'null') : undefined;
  if (json !== original) {
    const [what, advice] = type
      ? [`an instance of ${type.name || 'a class'}`, 'Set the `type` option']
      : ['an object', 'Return plain data'];
    return altered(what, key, 'what its toJSON() returns', advice);
  }
  if (loss) return loss;
  const hasMore = Array.isArray(original)
    ? Object.keys(original).length > original.length
    : Object.getOwnPropertySymbols(original).some((symbol) =>
        Object.prototype.propertyIsEnumerable.call(original, symbol),
      );
  return hasMore ? altered('a field that JSON skips', key, 'nothing', 'Return plain data') : undefined;
}

/** The default. A valid `Date` becomes a string and an undefined field is left out, both without a report. */
export const JSON_FORMAT: Format = {
  encode: (value, report) =>
    JSON.stringify(value, function (this: Record<string, unknown>, key, json: unknown) {
      refuseLossy(json);
      const change = changeOf(this, key, this[key], json);
      if (change) report(change);
      return json;
    }),
  decode: (text) => JSON.parse(text) as unknown,
};

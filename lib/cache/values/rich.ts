import { deserialize, serialize } from 'node:v8';
import { InvalidArgumentError } from '../../core/errors.js';
import type { Codec, Format } from './format.js';
import type { KnownClasses } from './known-classes.js';
import { PROTOTYPES, Snapshot } from './snapshot.js';

type Lists = Map<string, object[]>;

/**
 * V8's structured clone, in base64. It keeps the identity of objects, so the lists that travel with a value
 * point into it, and reviving a class is setting a prototype: no constructor or setter runs.
 */
export function richFormat(known?: KnownClasses): Format {
  // Not JSON, so that a reader who expects JSON has a miss. A plain copy must not pass for a typed one either.
  const opening = known ? 'typed:' : 'rich:';
  return {
    encode(value, report) {
      const { root, builtIns, instances } = new Snapshot(value, known, report);
      return opening + serialize([root, builtIns, instances]).toString('base64');
    },
    decode(text) {
      if (!text.startsWith(opening)) throw new Error('it was stored in another format');
      const bytes = Buffer.from(text.slice(opening.length), 'base64');
      const [root, builtIns, instances] = deserialize(bytes) as [unknown, Lists, Lists];
      for (const [name, objects] of builtIns)
        for (const object of objects) Object.setPrototypeOf(object, PROTOTYPES.get(name)!);
      for (const [name, objects] of instances) {
        if (!known?.find(name)) known?.discover(instances);
        const type = known?.find(name);
        if (type === undefined) throw new Error(`its class ${name} is unknown here`);
        const prototype = type.prototype as object;
        for (const object of objects) {
          Object.setPrototypeOf(object, prototype);
          if (prototype.constructor !== type) object.constructor = type;
        }
      }
      return root;
    },
  };
}

/** An app can load both the ESM and the CommonJS build. */
const BRAND = Symbol.for('nestjs-redisson.rich-codec');

export const RICH_FORMAT = richFormat();

/** Fits a cache of any type. */
export interface RichCodec {
  encode(value: unknown): string;
  decode<T>(text: string): T;
}

/** Keeps Date, BigInt, Map, Set, Buffer, typed arrays, RegExp, NaN, `undefined` and cycles. */
export const richCodec: RichCodec = Object.freeze({
  [BRAND]: true,
  encode: (value: unknown) =>
    RICH_FORMAT.encode(value, ({ description }) => {
      throw new InvalidArgumentError(`The value ${description}`);
    }),
  decode: <T>(text: string) => RICH_FORMAT.decode(text) as T,
});

export function isRichCodec(codec: Codec<unknown>): boolean {
  return BRAND in codec;
}

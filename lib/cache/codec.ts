import { checkFunction, invalid, toCount } from '../core/arguments.js';
import { InvalidArgumentError, messageOf } from '../core/errors.js';
import { type Class, isBuiltIn } from './values/classes.js';
import type { Change, Codec, Format } from './values/format.js';
import { JSON_FORMAT } from './values/json.js';
import { KnownClasses } from './values/known-classes.js';
import { isRichCodec, RICH_FORMAT, richFormat } from './values/rich.js';

export interface ValueOptions<T = unknown> {
  /**
   * Values, or the items of an array, come back as instances of this class, with their nested instances and
   * Dates. In a list, the further classes are those that a value may contain.
   */
  type?: Class | readonly Class[];
  /** Default: JSON. */
  codec?: Codec<T>;
  /** A value whose stored text would be longer is not stored. Default: 8 MiB. */
  maxValueBytes?: number;
}

export const VALUE_OPTIONS = ['type', 'codec', 'maxValueBytes'] as const;

const DEFAULT_MAX_BYTES = 8 * 2 ** 20;
/** A batch of them must fit in one string. */
const MAX_BYTES = 64 * 2 ** 20;

/** Starts every entry that is not a plain value. JSON never starts with it, and other codecs must not. */
export const MARKER = '\0';
const UNDEFINED = `${MARKER}undefined`;

/** Whether a text is a value's, and not a marker. */
export function isValue(text: string): boolean {
  return !text.startsWith(MARKER) || text === UNDEFINED;
}

/** Returned by `decode` for anything that is not a readable value. */
export const MISS = Symbol('miss');

export interface Encoded<T> {
  /** Undefined if the value must not be stored. `warning` then says why. */
  readonly text: string | undefined;
  /** As `decode` will return it. The original itself, if a copy would be unsafe. */
  readonly value: T;
  /** What the user must be told. Completes "The value …", and holds none of its data. */
  readonly warning: string | undefined;
}

/** How results become text and come back, for one set of options, which it checks. */
export class Values<T> {
  private readonly format: Format<T>;
  private readonly maxBytes: number;

  constructor({ type, codec, maxValueBytes = DEFAULT_MAX_BYTES }: ValueOptions<T>) {
    this.format = formatOf(type, codec) as Format<T>;
    this.maxBytes = toCount(maxValueBytes, 'maxValueBytes', 1, MAX_BYTES);
  }

  decode(text: string | null): T | typeof MISS {
    if (text === null) return MISS;
    if (text.startsWith(MARKER)) return text === UNDEFINED ? (undefined as T) : MISS;
    try {
      return this.format.decode(text);
    } catch {
      return MISS;
    }
  }

  /**
   * Throws `InvalidArgumentError` for what the format cannot hold.
   *
   * @param subject Opens the message, as in `The value for the cache key "a"`.
   */
  encode(value: T, subject: string): Encoded<T> {
    if (value === undefined) return { text: UNDEFINED, value, warning: undefined };
    let worst: Change | undefined;
    try {
      const text = this.format.encode(value, (change) => {
        if (worst === undefined || (change.isUnsafe && !worst.isUnsafe)) worst = change;
      });
      if (worst?.isUnsafe)
        return { text: undefined, value, warning: `is not stored, because it ${worst.description}` };
      if (typeof text !== 'string' || text.startsWith(MARKER) || !text.isWellFormed())
        throw new Error('the codec must return a well-formed string that does not start with NUL');
      const copy = this.format.decode(text);
      if (Buffer.byteLength(text) <= this.maxBytes) return { text, value: copy, warning: worst?.description };
      const warning = `is not stored, because it takes more than ${this.maxBytes} bytes. Store less, or raise maxValueBytes.`;
      return { text: undefined, value: copy, warning };
    } catch (cause) {
      throw new InvalidArgumentError('The value cannot be stored. Return plain data, or set `codec`.', {
        cause,
        detail: `${subject} cannot be stored: ${messageOf(cause)}. Return plain data, or set \`codec\`${this.format === JSON_FORMAT ? ', to richCodec for one' : ''}.`,
      });
    }
  }
}

function formatOf<T>(type: ValueOptions['type'], codec: Codec<T> | undefined): Format<T> | Format {
  if (codec !== undefined) {
    for (const method of ['encode', 'decode'])
      checkFunction(Reflect.get(Object(codec), method), `codec.${method}`);
    if (!isRichCodec(codec)) {
      if (type !== undefined)
        throw new InvalidArgumentError(
          '`type` cannot go with a codec of your own, which revives its values.',
        );
      return { encode: (value: T) => codec.encode(value), decode: (text) => codec.decode(text) };
    }
  }
  if (type === undefined) return codec === undefined ? JSON_FORMAT : RICH_FORMAT;
  const roots = [type].flat();
  for (const root of roots.length === 0 ? [undefined] : roots) {
    if (typeof root !== 'function' || root.prototype === undefined)
      throw invalid('type', 'a class, such as Product, or a list of classes', root);
  }
  const classes = roots.filter((root) => !isBuiltIn(root));
  try {
    return classes.length === 0 ? RICH_FORMAT : richFormat(new KnownClasses(classes));
  } catch (error) {
    throw new InvalidArgumentError(`\`type\` cannot be used: ${messageOf(error)}.`);
  }
}

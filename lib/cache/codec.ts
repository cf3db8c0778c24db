import { setImmediate as nextTurn } from 'node:timers/promises';
import { checkFunction, invalid, toCount } from '../core/arguments.js';
import { InvalidArgumentError, messageOf } from '../core/errors.js';
import { type Class, infoOf } from './values/classes.js';
import { budgetOf, isJson } from './values/json.js';
import { KnownClasses } from './values/known-classes.js';
import { adoptRows, decodeTyped, encodeTyped } from './values/typed.js';

/** Turns values into the text that is stored, and back. `decode` should throw on text it cannot read. */
export interface Codec<T> {
  encode(value: T): string;
  decode(text: string): T;
}

export interface ValueOptions<T = unknown> {
  /**
   * Classes that every process knows from the start. Plain rows, alone or in an array, become instances of the
   * first, unless that is `Object`.
   */
  type?: Class | readonly Class[];
  /** Default: JSON for plain JSON data, and V8's serializer for the rest. */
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
/** Both start the same format. Version 0.2.0 reads the first under `type`, and the second under `richCodec`. */
const TYPED = 'typed:';
const RICH = 'rich:';

/** Whether a text is a value's, and not a marker. */
export function isValue(text: string): boolean {
  return !text.startsWith(MARKER) || text === UNDEFINED;
}

/** Returned by `decode` for anything that is not a readable value. */
export const MISS = Symbol('miss');

export interface Encoded<T> {
  /** Undefined if the value must not be stored. `warning` then says why. */
  readonly text: string | undefined;
  /** As `decode` will return it, or else the original. */
  readonly value: T;
  /** Completes "The value …", and holds none of its data. */
  readonly warning: string | undefined;
}

/** How results become text and come back, for one set of options, which it checks. */
export class Values<T> {
  /** The user's own. */
  private readonly codec: Codec<T> | undefined;
  private readonly known: KnownClasses;
  /** The classes of `type`, if plain rows are to become instances of the first. */
  private readonly rowClasses: readonly Class[] | undefined;
  private readonly prefix: string;
  private readonly usesJson: boolean;
  private readonly maxBytes: number;

  /** @param writer The method or cache whose values these are. Each learns its own classes. */
  constructor({ type, codec, maxValueBytes = DEFAULT_MAX_BYTES }: ValueOptions<T>, writer: string) {
    this.codec = ownCodec(codec, type);
    this.known = knownClasses(type, writer);
    const { roots } = this.known;
    this.rowClasses = roots.length === 0 || [type].flat()[0] === Object ? undefined : roots;
    this.usesJson = codec === undefined && (type === undefined || [type].flat()[0] === Object);
    this.prefix = this.usesJson || roots.length > 0 ? TYPED : RICH;
    this.maxBytes = toCount(maxValueBytes, 'maxValueBytes', 1, MAX_BYTES);
  }

  decode(text: string | null): T | typeof MISS {
    if (text === null || !isValue(text)) return MISS;
    try {
      return this.read(text);
    } catch {
      return MISS;
    }
  }

  /** Like `decode`, but throws the reason why a value's text cannot be read. */
  read(text: string): T {
    if (text === UNDEFINED) return undefined as T;
    if (this.codec) return this.codec.decode(text);
    if (text.startsWith(TYPED)) return this.adopt(decodeTyped(text.slice(TYPED.length), this.known));
    // Version 0.2.0 stored instances as plain data in the other two formats, and a Date as a string in JSON.
    if (text.startsWith(RICH) && !this.rowClasses)
      return decodeTyped(text.slice(RICH.length), this.known) as T;
    if (this.usesJson) return JSON.parse(text) as T;
    throw new Error('it was stored without the present `type` or `codec`');
  }

  /**
   * Throws only if the user's own codec fails.
   *
   * @param subject Opens that error's detail, as in `The value for the cache key "a"`.
   */
  encode(value: T, subject: string): Encoded<T> {
    if (value === undefined) return { text: UNDEFINED, value, warning: undefined };
    const own = this.codec && encodeWith(this.codec, value, subject);
    const result = own ? own.copy : this.adopt(value);
    try {
      const text = own?.text ?? this.write(result);
      budgetOf(this.maxBytes)(Buffer.byteLength(text));
      return { text, value: own ? result : this.read(text), warning: undefined };
    } catch (error) {
      return { text: undefined, value: result, warning: `is not stored, because ${messageOf(error)}.` };
    }
  }

  private write(value: T): string {
    if (this.usesJson && isJson(value, budgetOf(this.maxBytes))) return JSON.stringify(value);
    return this.prefix + encodeTyped(value, this.known, budgetOf(this.maxBytes));
  }

  private adopt(value: unknown): T {
    return (this.rowClasses ? adoptRows(value, this.rowClasses) : value) as T;
  }
}

function encodeWith<T>(codec: Codec<T>, value: T, subject: string): { text: string; copy: T } {
  try {
    const text = codec.encode(value);
    if (typeof text !== 'string' || text.startsWith(MARKER) || !text.isWellFormed())
      throw new Error('the codec must return a well-formed string that does not start with NUL');
    return { text, copy: codec.decode(text) };
  } catch (cause) {
    throw new InvalidArgumentError('The value cannot be stored, because its `codec` failed.', {
      cause,
      detail: `${subject} cannot be stored: ${messageOf(cause)}.`,
    });
  }
}

function ownCodec<T>(codec: Codec<T> | undefined, type: ValueOptions['type']): Codec<T> | undefined {
  if (codec === undefined) return undefined;
  for (const method of ['encode', 'decode'])
    checkFunction(Reflect.get(Object(codec), method), `codec.${method}`);
  if (RICH_BRAND in codec) return undefined;
  if (type === undefined) return codec;
  throw new InvalidArgumentError('`type` cannot go with a codec of your own, which revives its values.');
}

function knownClasses(type: ValueOptions['type'], writer: string): KnownClasses {
  if (type === undefined) return new KnownClasses(writer, []);
  const roots = [type].flat();
  for (const root of roots.length === 0 ? [undefined] : roots) {
    if (typeof root !== 'function' || root.prototype === undefined)
      throw invalid('type', 'a class, such as Product, or a list of classes', root);
  }
  const classes = roots.filter((root) => !infoOf(root).isBuiltIn);
  try {
    return new KnownClasses(writer, classes);
  } catch (error) {
    throw new InvalidArgumentError(`\`type\` cannot be used: ${messageOf(error)}.`);
  }
}

/** An app can load both the ESM and the CommonJS build. */
const RICH_BRAND = Symbol.for('nestjs-redisson.rich-codec');
const RICH_CLASSES = new KnownClasses('richCodec', []);

/** Fits a cache of any type. */
export interface RichCodec {
  encode(value: unknown): string;
  decode<T>(text: string): T;
}

/** V8's serializer for every value, plain JSON data included. A codec of your own can build on it. */
export const richCodec: RichCodec = Object.freeze({
  [RICH_BRAND]: true,
  encode: (value: unknown) => RICH + encodeTyped(value, RICH_CLASSES, budgetOf(MAX_BYTES)),
  decode<T>(text: string): T {
    if (!text.startsWith(RICH)) throw new Error('it was stored in another format');
    return decodeTyped(text.slice(RICH.length), RICH_CLASSES) as T;
  },
});

const LARGE = 32 * 1024;

let lastTurn = Promise.resolve();

/**
 * Await this before decoding. Each reader decodes its own copy, so a thousand that share one large reply would
 * block the event loop, and lease renewals, for seconds. Large texts are therefore decoded one per event-loop
 * turn.
 */
export function paceDecoding(text: string | null): Promise<void> | undefined {
  return text === null || text.length < LARGE ? undefined : (lastTurn = lastTurn.then(() => nextTurn()));
}

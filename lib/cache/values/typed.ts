import { DefaultDeserializer, serialize } from 'node:v8';
import { type Class, classOf, declaredClass, infoOf, isMongooseModel } from './classes.js';
import type { Spend } from './json.js';
import type { KnownClasses, Origin } from './known-classes.js';
import { SerializableCopy } from './serializable-copy.js';

type Lists = Map<string, object[]>;
type Stored = [unknown, Lists, Lists, Origin?, Set<object>?];

/** Their prototypes are set again, because V8 makes objects in Node's realm, where `instanceof` fails under Jest. */
const BUILT_INS: Record<string, Class> = { Object, Array, Date, Map, Set, RegExp, ArrayBuffer };

/** Node's own returns each typed array as a view of its input or of the shared pool, which hold other data too. */
class Deserializer extends DefaultDeserializer {
  _readHostObject(): ArrayBufferView {
    // @ts-expect-error Node documents this method, and its types leave it out.
    const view = super._readHostObject() as ArrayBufferView;
    const { buffer } = new Uint8Array(view.buffer, view.byteOffset, view.byteLength).slice();
    if (Buffer.isBuffer(view)) return Buffer.from(buffer);
    return new (Reflect.get(globalThis, view.constructor.name) as typeof DataView)(buffer);
  }
}

/**
 * V8's structured clone, in base64. It keeps the identity of objects, so the lists that travel with a value
 * point into it, and reviving a class is setting a prototype: no constructor or setter runs.
 */
export function encodeTyped(value: unknown, known: KnownClasses, spend: Spend): string {
  const { root, builtIns, instances, selfNamed } = new SerializableCopy(value, spend);
  const byName = new Map([...instances].map(([type, objects]) => [type.name, objects]));
  return serialize([root, builtIns, byName, known.originOf(instances.keys()), selfNamed]).toString('base64');
}

export function decodeTyped(text: string, known: KnownClasses): unknown {
  const reader = new Deserializer(Buffer.from(text, 'base64'));
  reader.readHeader();
  const [root, builtIns, instances, origin, selfNamed] = reader.readValue() as Stored;
  for (const [name, objects] of builtIns)
    for (const object of objects)
      Object.setPrototypeOf(object, name === 'null' ? null : BUILT_INS[name]!.prototype);
  const classes = known.resolve(instances, origin);
  for (const [name, objects] of instances) {
    const type = classes.get(name);
    if (!type || isMongooseModel(type)) throw new Error(`this process cannot revive its class ${name}`);
    const prototype = type.prototype as object;
    for (const object of objects) {
      Object.setPrototypeOf(object, prototype);
      if (prototype.constructor !== type || selfNamed?.has(object)) object.constructor = type;
    }
  }
  return root;
}

function isPlain(value: unknown): value is object {
  if (typeof value !== 'object' || value === null) return false;
  const info = classOf(value);
  return info ? info.isBuiltIn && info.base === 'Object' : Reflect.getPrototypeOf(value) === null;
}

/** For the `type` option: makes plain rows instances of the first class. A wrapper such as `{ items }` stays plain. */
export function adoptRows(value: unknown, roots: readonly Class[]): unknown {
  const contents = (item: unknown): unknown[] => (Array.isArray(item) ? Object.values(item) : [item]);
  const isRoot = (item: unknown): boolean => roots.some((root) => item instanceof root);
  const rows = contents(value).filter(isPlain);
  const isWrapper = rows.some((row) => Object.values(row).some((field) => contents(field).some(isRoot)));
  return isWrapper ? value : adopt(value, roots[0], new Map());
}

function adopt(value: unknown, type: Class | undefined, done: Map<object, object>): unknown {
  if (typeof value === 'string' && type?.name === 'Date') return new Date(value);
  if (type === undefined || infoOf(type).isBuiltIn || isMongooseModel(type)) return value;
  if (Array.isArray(value) && Object.values(value).some((item) => isPlain(item) || Array.isArray(item)))
    return value.map((item) => adopt(item, type, done));
  if (!isPlain(value) || done.has(value)) return done.get(value as object) ?? value;
  const instance = Object.create(null) as object;
  done.set(value, instance);
  for (const [key, field] of Object.entries(value))
    Reflect.set(instance, key, adopt(field, declaredClass(type, key), done));
  return Object.setPrototypeOf(instance, type.prototype as object) as object;
}

import { createHash } from 'node:crypto';
import { inspect, isDeepStrictEqual, types } from 'node:util';

export type Class<Instance = unknown> = abstract new (...args: never[]) => Instance;

export interface ClassInfo {
  readonly type: Class;
  /** The name of the built-in class that it is, or extends. Unlike `instanceof`, it holds in Jest's realm too. */
  readonly base: string | undefined;
  readonly isBuiltIn: boolean;
  /** Its instances are more than their fields, so a copy of those would be broken. */
  readonly hasHiddenState: boolean;
  /** A hash of its source and that of its parents. */
  readonly fingerprint: string;
}

const NATIVE = /^function \w*\(\) \{\s+\[native code\]/;
/** Only the source shows private state: `#fields`, the helpers that compilers turn them into, and WeakMaps. */
const PRIVATE_STATE = /\.#[\w$]|_(class)?_?private_?(field|method|get|add)|\.get\(this\)/i;

const infos = new WeakMap<Class, ClassInfo>();

export function infoOf(type: Class): ClassInfo {
  let info = infos.get(type);
  if (info === undefined) infos.set(type, (info = examine(type)));
  return info;
}

function examine(type: Class): ClassInfo {
  const sourceOf = (each: Class): string => Function.prototype.toString.call(each);
  const prototype = type.prototype as object;
  const lineage = [type];
  for (let each: object | null = prototype; each !== null; each = Reflect.getPrototypeOf(each))
    if (Object.hasOwn(each, 'constructor')) lineage.push(each.constructor as Class);
  const base = lineage.find((each) => NATIVE.test(sourceOf(each)));
  const source = lineage.map(sourceOf).join('\n');
  // The WeakMap of an ObjectId is only a cache.
  const hasHiddenState = isMongooseModel(type) || (PRIVATE_STATE.test(source) && !('_bsontype' in prototype));
  const fingerprint = createHash('sha256').update(source).digest('base64url').slice(0, 12);
  return { type, base: base?.name, isBuiltIn: base === type, hasHiddenState, fingerprint };
}

/** Its documents are tied to their schema and their parents, and a copy would fail only when it is saved. */
export function isMongooseModel(type: Class): boolean {
  return '$isMongooseDocumentPrototype' in type.prototype;
}

/** Undefined if the prototype is null, or is no class's. */
export function classOf(value: object): ClassInfo | undefined {
  const prototype = Reflect.getPrototypeOf(value);
  // A Decimal names its class in a field, and its prototype does not.
  const type = prototype?.constructor?.prototype === prototype ? prototype?.constructor : value.constructor;
  return typeof type === 'function' && type.prototype === prototype ? infoOf(type as Class) : undefined;
}

/** The class that the compiler's decorator metadata gives for a field. */
export function declaredClass(owner: Class, key: string): Class | undefined {
  const type: unknown = Reflect.getMetadata?.('design:type', owner.prototype as object, key);
  return typeof type === 'function' && type.prototype !== undefined ? (type as Class) : undefined;
}

/** The names of an object's fields. Undefined if it also has what a copy would lose, such as a getter or a symbol. */
export function fieldsOf(value: object): string[] | undefined {
  // A proxy can answer for any name. Those that Prisma's extensions return list all their fields.
  if (types.isProxy(value) && !Object.hasOwn(value, inspect.custom)) return undefined;
  const implied = Array.isArray(value) ? 'length' : types.isRegExp(value) ? 'lastIndex' : undefined;
  const keys = Reflect.ownKeys(value).filter((key) => key !== implied && key !== inspect.custom);
  const isField = (key: string | symbol): key is string => {
    const descriptor = Reflect.getOwnPropertyDescriptor(value, key);
    return typeof key === 'string' && descriptor?.enumerable === true && !('get' in descriptor);
  };
  return keys.every(isField) ? keys : undefined;
}

/** Whether a list has nothing but items. Listing its keys would make a string of every index. */
export function hasOnlyItems(list: { slice(): unknown }): boolean {
  return !types.isProxy(list) && isDeepStrictEqual(list, list.slice());
}

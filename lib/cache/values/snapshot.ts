import { isDeepStrictEqual, types } from 'node:util';
import { type Class, classOf, declaredClasses, isBuiltIn, lossOfClass } from './classes.js';
import { at, type Change, kindOf } from './format.js';
import type { KnownClasses } from './known-classes.js';

type Fields = Record<string, unknown>;

/** Set on every object again, because V8 makes them in Node's realm, where `instanceof` fails under Jest. */
export const PROTOTYPES = new Map<string, object | null>([
  ['null', null],
  ...[Object, Array, Date, Map, Set, RegExp, ArrayBuffer].map(
    ({ name, prototype }) => [name, prototype as object] as const,
  ),
]);

const privateUsers = new WeakMap<Class, boolean>();

/** Only the source shows them. */
function usesPrivateFields(type: Class): boolean {
  if (!privateUsers.has(type)) {
    const parent = Object.getPrototypeOf(type) as Class;
    const inherits = parent.prototype !== undefined && usesPrivateFields(parent);
    privateUsers.set(type, inherits || /this\.#[\w$]/.test(Function.prototype.toString.call(type)));
  }
  return privateUsers.get(type)!;
}

/** Whether an instance is more than its fields, so that a copy of them would be broken. */
function hasHiddenState(type: Class, instance: Fields): boolean {
  if (usesPrivateFields(type)) return true;
  if (kindOf(instance) === 'Object' && Reflect.ownKeys(instance).length === Object.keys(instance).length)
    return false;
  const twin = Object.create(type.prototype as object) as Fields;
  for (const [key, value] of Object.entries(instance)) Object.defineProperty(twin, key, { value });
  const show = (each: Fields): unknown => (each.toJSON as () => unknown).call(each);
  try {
    return !isDeepStrictEqual(show(twin), show(instance));
  } catch {
    return true;
  }
}

function isPlain(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && kindOf(value) === 'Object' && !classOf(value);
}

/** A copy of a value that V8 can serialize, with a list of its objects for each prototype. */
export class Snapshot {
  readonly builtIns = new Map<string, object[]>();
  readonly instances = new Map<string, object[]>();
  readonly root: unknown;
  private readonly copies = new Map<object, object>();

  constructor(
    value: unknown,
    private readonly known: KnownClasses | undefined,
    private readonly report: (change: Change) => void,
  ) {
    this.root = this.copy(value, '', this.isWrapper(value) ? undefined : known?.roots[0]);
  }

  /** Such as `{ items, total }`, which holds instances and is not meant to be one. */
  private isWrapper(value: unknown): boolean {
    const isRoot = (item: unknown): boolean =>
      this.known?.roots.some((root) => item instanceof root) ?? false;
    const holdsRoot = (item: unknown): boolean => isPlain(item) && Object.values(item).flat().some(isRoot);
    return this.known !== undefined && [value].flat().some(holdsRoot);
  }

  /** @param wanted The class that plain data in this place is to have. */
  private copy(value: unknown, key: string, wanted?: Class): unknown {
    if (typeof value === 'function' || typeof value === 'symbol')
      throw new Error(`it has a ${typeof value}${at(key)}`);
    if (typeof value === 'string' && wanted?.name === 'Date') return this.copy(new Date(value), key);
    if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return value;
    const earlier = this.copies.get(value);
    if (earlier !== undefined) return earlier;

    const adopted = wanted && !isBuiltIn(wanted) && isPlain(value) ? wanted : undefined;
    const copy = this.emptyCopy(value);
    this.copies.set(value, copy);
    const type = this.list(value, copy, key, adopted);
    if (types.isMap(value))
      for (const [name, item] of value)
        (copy as typeof value).set(this.copy(name, key), this.copy(item, key));
    if (types.isSet(value)) for (const item of value) (copy as typeof value).add(this.copy(item, key));
    for (const [name, field] of Object.entries(value)) {
      if (name === 'constructor' && field === type) continue;
      const inner = Array.isArray(value) ? wanted : adopted && declaredClasses(adopted, value, name)[0];
      (copy as Fields)[name] = this.copy(field, Array.isArray(value) ? key : name, inner);
    }
    return copy;
  }

  private emptyCopy(value: object): object {
    if (Array.isArray(value)) return Object.assign([], { length: value.length });
    if (types.isDate(value)) return new Date(value.getTime());
    if (types.isMap(value)) return new Map();
    if (types.isSet(value)) return new Set();
    if (types.isRegExp(value)) return new RegExp(value);
    if (types.isArrayBuffer(value)) return value.slice(0);
    // Without a prototype, a field named __proto__ is a field like any other.
    return Object.create(null) as object;
  }

  /** Notes which prototype the copy is to get back, and returns the value's class. */
  private list(value: object, copy: object, key: string, adopted: Class | undefined): Class | undefined {
    const kind = kindOf(copy);
    const type = adopted ?? (types.isArrayBuffer(value) ? undefined : classOf(value));
    const refuse = (reason: string): never => {
      throw new Error(`it has an instance of ${type?.name ?? kindOf(value)}${at(key)}, ${reason}`);
    };
    if (kind === 'Object' && (type ? !adopted && hasHiddenState(type, value as Fields) : !isPlain(value)))
      refuse('whose state is private');
    if (kind !== 'Object' && Object.keys(value).length > 0 && !Array.isArray(value))
      refuse('with fields of its own');
    if (type && this.known) {
      this.known.add(type);
      append(this.instances, type.name, copy);
      return type;
    }
    if (type && 'toJSON' in value) refuse('whose toJSON() only the `type` option can keep');
    if (type) this.report(lossOfClass(type, value, key));
    append(this.builtIns, Object.getPrototypeOf(value) === null ? 'null' : kind, copy);
    return type;
  }
}

function append(lists: Map<string, object[]>, name: string, item: object): void {
  if (!lists.get(name)?.push(item)) lists.set(name, [item]);
}

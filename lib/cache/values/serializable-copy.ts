import { types } from 'node:util';
import { quote } from '../../core/errors.js';
import { type Class, classOf, fieldsOf, hasOnlyItems } from './classes.js';
import type { Spend } from './json.js';

/** More than an empty object takes in Redis, because its copy takes far more memory. */
const OBJECT_BYTES = 32;

const EMPTY_COPIES: Record<string, (value: never) => object> = {
  // Without a prototype, a field named __proto__ is a field like any other.
  Object: () => Object.create(null) as object,
  Array: (): unknown[] => [],
  Map: () => new Map(),
  Set: () => new Set(),
  Date: (value: Date) => new Date(value.getTime()),
  RegExp: (value: RegExp) => new RegExp(value),
  ArrayBuffer: (value: ArrayBuffer) => value.slice(0),
};

/** A copy that V8 can serialize, with its objects listed by prototype. Throws on what would come back changed. */
export class SerializableCopy {
  readonly builtIns = new Map<string, object[]>();
  readonly instances = new Map<Class, object[]>();
  /** Instances with their class in a field, as a Decimal has. */
  readonly selfNamed = new Set<object>();
  readonly root: unknown;
  private readonly copies = new Map<object, object>();

  constructor(
    value: unknown,
    private readonly spend: Spend,
  ) {
    this.root = this.copy(value, '');
  }

  private copy(value: unknown, key: string): unknown {
    if (typeof value === 'function' || typeof value === 'symbol')
      throw new Error(`it has a ${typeof value}${at(key)}`);
    this.spend(typeof value === 'string' ? value.length + 2 : 2);
    if (typeof value !== 'object' || value === null) return value;
    return this.copies.get(value) ?? this.copyObject(value, key);
  }

  private copyObject(value: object, key: string): object {
    const info = classOf(value);
    const refuse = (): never => {
      const what = info && info.type.name !== 'Object' ? `an instance of ${info.type.name}` : 'an object';
      throw new Error(`it has ${what}${at(key)}, which a copy of its fields would not restore`);
    };
    const isBytes = ArrayBuffer.isView(value) || types.isArrayBuffer(value);
    this.spend(OBJECT_BYTES + (isBytes ? (value.byteLength * 4) / 3 : 0));
    const isStandard = info?.isBuiltIn || info?.type === (Buffer as unknown);
    if (types.isTypedArray(value) && !(isStandard && hasOnlyItems(value))) refuse();
    if (ArrayBuffer.isView(value)) return isStandard ? value : refuse();
    if (Array.isArray(value)) this.spend(value.length);

    const base = Reflect.getPrototypeOf(value) === null ? 'Object' : info?.base;
    const type = info?.isBuiltIn ? undefined : info?.type;
    // A constant such as Status.ACTIVE is compared by identity.
    if (type && (info!.hasHiddenState || Object.values(type).includes(value))) refuse();
    const copy = (EMPTY_COPIES[base ?? ''] ?? refuse)(value as never);
    this.copies.set(value, copy);
    if (type) append(this.instances, type, copy);
    else append(this.builtIns, info ? base! : 'null', copy);

    if (types.isMap(value))
      for (const [name, item] of value)
        (copy as typeof value).set(this.copy(name, key), this.copy(item, key));
    if (types.isSet(value)) for (const item of value) (copy as typeof value).add(this.copy(item, key));
    if (Array.isArray(value)) {
      (copy as unknown[]).length = value.length;
      if (!type && hasOnlyItems(value)) {
        value.forEach((item, index) => ((copy as unknown[])[index] = this.copy(item, key)));
        return copy;
      }
    }
    for (const name of fieldsOf(value) ?? refuse()) {
      // V8 drops the fields of a Date, a Map and the like.
      if (base !== 'Object' && base !== 'Array') refuse();
      const field: unknown = Reflect.get(value, name);
      this.spend(name.length);
      if (type && name === 'constructor' && field === type) this.selfNamed.add(copy);
      else Reflect.set(copy, name, this.copy(field, name));
    }
    return copy;
  }
}

/** Names a place by its own key alone, since an index or an outer key may be data. */
const at = (key: string): string => (/^\d*$/.test(key) ? '' : ` in ${quote(key)}`);

function append<Key>(lists: Map<Key, object[]>, key: Key, item: object): void {
  if (!lists.get(key)?.push(item)) lists.set(key, [item]);
}

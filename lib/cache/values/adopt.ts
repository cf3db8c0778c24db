import { type Class, classOf, declaredClass, infoOf, isMongooseModel } from './classes.js';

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

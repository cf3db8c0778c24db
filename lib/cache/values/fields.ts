import { inspect, isDeepStrictEqual, types } from 'node:util';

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

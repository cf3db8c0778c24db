// @ts-expect-error The package keeps this module's types in another folder. Nest's mapped types import it too.
import { defaultMetadataStorage } from 'class-transformer/cjs/storage.js';
import type { MetadataStorage } from 'class-transformer/types/MetadataStorage.js';
import { at, type Change } from './format.js';

export type Class<Instance = unknown> = abstract new (...args: never[]) => Instance;

const metadata = defaultMetadataStorage as MetadataStorage;
/** class-transformer's `TransformationType.CLASS_TO_PLAIN`. */
const TO_PLAIN = 1;
const BUILT_IN = /^function (Object|Array|Date|Map|Set|RegExp)\(\) \{\s+\[native code\]/;
const builtIns = new WeakMap<Class, boolean>();

/** Whether it is one of the language's own classes for data, of any realm. */
export function isBuiltIn(type: Class): boolean {
  if (!builtIns.has(type)) builtIns.set(type, BUILT_IN.test(Function.prototype.toString.call(type)));
  return builtIns.get(type)!;
}

/** Undefined for plain data. */
export function classOf(value: object): Class | undefined {
  const prototype = Object.getPrototypeOf(value) as { constructor?: Class } | null;
  // A Decimal names its class itself, and its prototype does not.
  const own = value.constructor as Class | undefined;
  const type = typeof own === 'function' && own.prototype === prototype ? own : prototype?.constructor;
  return typeof type === 'function' && !isBuiltIn(type) ? type : undefined;
}

/** The classes that `@Type` or the compiler's metadata give for a field. */
export function declaredClasses(owner: Class, instance: object, key: string): Class[] {
  const declared = metadata.findTypeMetadata(owner, key);
  const reflect = Reflect as { getMetadata?(name: string, target: object, key: string): unknown };
  const candidates = [
    declared?.typeFunction?.({ newObject: instance, object: instance, property: key }),
    ...(declared?.options?.discriminator?.subTypes.map(({ value }) => value) ?? []),
    reflect.getMetadata?.('design:type', owner.prototype as object, key),
  ];
  return candidates.filter((candidate): candidate is Class => typeof candidate === 'function');
}

/** Whether `ClassSerializerInterceptor` would show less of the instance than of its plain copy. */
function hidesFields(type: Class, instance: object): boolean {
  return (
    metadata.getStrategy(type) === 'excludeAll' ||
    metadata.getExcludedProperties(type, TO_PLAIN).length > 0 ||
    metadata.getExposedMetadatas(type).length > 0 ||
    Object.keys(instance).some(
      (key) =>
        metadata.findTransformMetadatas(type, key, TO_PLAIN).length > 0 ||
        hidesNested(type, instance as Record<string, unknown>, key),
    )
  );
}

/** `@Type` makes the serializer apply a class's rules to plain data too. */
function hidesNested(type: Class, instance: Record<string, unknown>, key: string): boolean {
  if (typeof instance[key] !== 'object' || metadata.findTypeMetadata(type, key) === undefined) return false;
  const items = [instance[key]].flat().filter((item) => typeof item === 'object' && item !== null);
  return declaredClasses(type, instance, key).some(
    (nested) => !isBuiltIn(nested) && items.some((item) => !classOf(item) && hidesFields(nested, item)),
  );
}

/** What it means to store an instance as plain data. */
export function lossOfClass(type: Class, instance: object, key: string): Change {
  const isUnsafe = hidesFields(type, instance);
  const effect = isUnsafe
    ? 'whose serialization rules, such as @Exclude(), a plain copy would escape'
    : 'which comes back as plain data, without its methods and getters';
  return {
    description: `has an instance of ${type.name || 'a class'}${at(key)}, ${effect}. Set the \`type\` option.`,
    isUnsafe,
  };
}

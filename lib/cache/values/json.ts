import { classOf, fieldsOf, hasOnlyItems } from './classes.js';

/** Counts a value's size while it is walked, so that a huge one is given up before it has been copied. */
export type Spend = (bytes: number) => void;

export function budgetOf(maxBytes: number): Spend {
  let spent = 0;
  return (bytes) => {
    if ((spent += bytes) > maxBytes) throw new Error(`it exceeds maxValueBytes, ${maxBytes} bytes`);
  };
}

/** Whether the value survives a JSON round trip exactly. A container counts each item's comma and first character. */
export function isJson(value: unknown, spend: Spend, path: object[] = []): boolean {
  if (typeof value !== 'object' || value === null) {
    const isExact = typeof value === 'number' && Number.isFinite(value) && !Object.is(value, -0);
    if (!isExact && value !== null && typeof value !== 'string' && typeof value !== 'boolean') return false;
    spend(String(value).length - 1);
    return true;
  }
  const info = classOf(value);
  if (!info?.isBuiltIn || path.includes(value)) return false;
  const inner = [...path, value];
  if (Array.isArray(value)) {
    spend(2 * value.length);
    // Iteration reads a hole as undefined, which is not JSON.
    for (const item of value) if (!isJson(item, spend, inner)) return false;
    return hasOnlyItems(value);
  }
  const fields = info.base === 'Object' ? fieldsOf(value) : undefined;
  const holdsJson = (key: string): boolean => {
    spend(key.length + '"":0,'.length);
    return isJson(Reflect.get(value, key), spend, inner);
  };
  return fields?.every(holdsJson) ?? false;
}

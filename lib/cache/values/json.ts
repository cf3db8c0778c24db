import { classOf } from './classes.js';
import { fieldsOf, hasOnlyItems } from './fields.js';
import type { Budget } from './format.js';

/**
 * Whether JSON gives the value back exactly. The budget is never charged more than the text would take:
 * a container pays for each item's comma and first character, and the item for the rest.
 */
export function isJson(value: unknown, budget: Budget, path: object[] = []): boolean {
  if (typeof value !== 'object' || value === null) {
    const isExact = typeof value === 'number' && Number.isFinite(value) && !Object.is(value, -0);
    if (!isExact && value !== null && typeof value !== 'string' && typeof value !== 'boolean') return false;
    budget.spend(String(value).length - 1);
    return true;
  }
  const info = classOf(value);
  if (!info?.isBuiltIn || path.includes(value)) return false;
  const inner = [...path, value];
  if (info.base === 'Array' && Array.isArray(value)) {
    budget.spend(2 * value.length);
    // Iteration reads a hole as undefined, which is not JSON.
    for (const item of value) if (!isJson(item, budget, inner)) return false;
    return hasOnlyItems(value);
  }
  const fields = info.base === 'Object' ? fieldsOf(value) : undefined;
  const holdsJson = (key: string): boolean => {
    budget.spend(key.length + '"":0,'.length);
    return isJson(Reflect.get(value, key), budget, inner);
  };
  return fields?.every(holdsJson) ?? false;
}

import ms from 'ms';
import { InvalidArgumentError, quote } from './errors.js';

/** Milliseconds, or text such as `'500ms'`, `'30s'` or `'1h'`. */
export type Duration = number | string;

const MAX_NAME_BYTES = 1024;
/** Java's `int`, which its semaphore is read into. */
const MAX_COUNT = 2 ** 31 - 1;
/** Keeps Redis time plus a duration, in microseconds, exact in a double. */
const MAX_DURATION = ms('100y');

/** Objects are shown by kind alone, because one may carry a password. */
export function describe(value: unknown): string {
  if (typeof value === 'string') return quote(value.length > 60 ? `${value.slice(0, 60)}…` : value);
  if (typeof value === 'function') return 'a function';
  if (typeof value !== 'object' || value === null) return String(value);
  return Array.isArray(value) ? 'a list' : 'an object';
}

export function invalid(what: string, expected: string, value: unknown): InvalidArgumentError {
  const detail = `${what} must be ${expected}, but is ${describe(value)}.`;
  const isUsersText = typeof value === 'string' && value !== '';
  return new InvalidArgumentError(isUsersText ? `${what} must be ${expected}.` : detail, { detail });
}

export function checkName(name: unknown, what = 'The name'): string {
  if (typeof name !== 'string' || name === '') throw invalid(what, 'a non-empty string', name);
  if (name.length * 3 > MAX_NAME_BYTES && Buffer.byteLength(name) > MAX_NAME_BYTES)
    throw invalid(what, 'at most 1,024 bytes long', name);
  // Every lone surrogate is encoded as U+FFFD, so different names would share a key.
  if (!name.isWellFormed()) throw invalid(what, 'well-formed Unicode', name);
  return name;
}

export function toCount(value: unknown, what: string, min = 0, max = MAX_COUNT): number {
  const count = typeof value === 'string' && value.trim() !== '' ? Number(value) : value;
  if (typeof count === 'number' && Number.isInteger(count) && count >= min && count <= max) return count;
  throw invalid(what, `a whole number from ${min} to ${max}`, value);
}

/** A change to a count, which may be negative. */
export function toDelta(value: unknown, what: string): number {
  return toCount(value, what, -MAX_COUNT);
}

/** A time limit in milliseconds, which may be 0 or Infinity. */
export function toTimeLimit(value: unknown, what: string): number {
  const millis =
    typeof value === 'string' && value.trim() !== '' ? ms(value.trim() as ms.StringValue) : value;
  if (typeof millis === 'number' && millis >= 0) return Math.ceil(millis);
  throw invalid(what, "a duration that is not negative, such as 500, '500ms' or '30s'", value);
}

/** A positive, finite time in milliseconds. */
export function toLifetime(value: unknown, what: string): number {
  const millis = toTimeLimit(value, what);
  if (millis === 0 || millis > MAX_DURATION) throw invalid(what, 'from 1 ms to 100 years', value);
  return millis;
}

export function toFlag(value: unknown, what: string): boolean {
  return typeof value === 'boolean' ? value : toChoice(value, what, ['true', 'false']) === 'true';
}

/** One of the lower-case `choices`, in any letter case and with any spaces around it. */
export function toChoice<Choice extends string>(
  value: unknown,
  what: string,
  choices: readonly Choice[],
): Choice {
  const choice = choices.find((each) => typeof value === 'string' && each === value.trim().toLowerCase());
  if (choice === undefined) throw invalid(what, choices.join(' or '), value);
  return choice;
}

export function checkFunction(value: unknown, what: string): void {
  if (typeof value !== 'function') throw invalid(what, 'a function', value);
}

export function checkObject(value: unknown, what: string): asserts value is object {
  if (typeof value === 'object' && value !== null && !Array.isArray(value)) return;
  // A string here is often a URL in the wrong place, password included.
  throw new InvalidArgumentError(
    `${what} must be an object, but is ${typeof value === 'string' ? 'a string' : describe(value)}.`,
  );
}

/** A mistyped option would silently fall back to its default. */
export function checkOptions(options: unknown, known: readonly string[], what: string): void {
  checkObject(options, what);
  for (const key in options) {
    if (known.includes(key)) continue;
    throw new InvalidArgumentError(`${what} has no option ${describe(key)}. It takes: ${known.join(', ')}.`);
  }
}

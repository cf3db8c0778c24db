import { checkName, describe, invalid } from '../core/arguments.js';
import { InvalidArgumentError, quote } from '../core/errors.js';
import { hashOf, optionalPart, textOf } from './key-part.js';

const PLACEHOLDER = /#\{([^{}]*)\}/;
/** A path, then `?` if it is optional, then `|hash`. */
const CONTENT = /^((?:\d+|this(?=\.))(?:\.[^.\s?|]+)*)(\?)?(\s*\|\s*hash)?$/;
/** `${id}`, `{0}` and Spring's `#id`. As plain text, they would give every call the same key. */
const FOREIGN_PLACEHOLDER = /\$\{[^{}]*\}|(?<!#)\{\d+(\.[^{}]*)?\}|(?<![\p{L}\d}])#\w+/u;

/** For a cache, `''` is a value like any other. For `@Once`, a missing value must never become a name. */
export type KeyUse = 'name' | 'cache' | 'once';

/** What one placeholder found, and where its text lies in the key. */
export interface Part {
  readonly value: unknown;
  readonly start: number;
  readonly end: number;
}

/** Makes the key, and adds each placeholder's part to `parts`. */
type Expansion = (args: readonly unknown[], instance?: object, parts?: Part[]) => string;

interface Placeholder {
  find(args: readonly unknown[], instance: object | undefined): unknown;
  toText(value: unknown): string;
}

/** Compiles `'order:#{0.id}'`, where 0 is the method's first argument, or `'#{this.tenant}'`. */
export function compileTemplate(template: string, use: KeyUse = 'name'): Expansion {
  checkName(template, 'The key');
  // Splitting on a group leaves the text at even places and the placeholders at odd ones.
  const pieces = template.split(PLACEHOLDER).map((part, index) => {
    if (index % 2 === 0 ? part.includes('#{') : !CONTENT.test(part)) {
      throw invalid(
        'The key',
        "text with placeholders such as #{0}, #{1.user.id}, #{2?} or #{3|hash}, by the argument's position, or #{this.tenant}",
        template,
      );
    }
    return index % 2 === 0 ? part : compilePlaceholder(template, part, use);
  });
  const foreign = FOREIGN_PLACEHOLDER.exec(template);
  if (foreign) {
    throw new InvalidArgumentError(
      `${quote(foreign[0])} in the key ${quote(template)} is not a placeholder. Write #{0} or #{1.user.id}, ` +
        "by the argument's position. If it is meant as text, return it from a key function.",
    );
  }
  return (args, instance, parts) => {
    let key = '';
    for (const piece of pieces) {
      if (typeof piece === 'string') {
        key += piece;
        continue;
      }
      const [value, start] = [piece.find(args, instance), key.length];
      key += piece.toText(value);
      parts?.push({ value, start, end: key.length });
    }
    return key;
  };
}

/** The template without its placeholders' contents. */
export function outlineOf(template: string): string {
  return template.replace(new RegExp(PLACEHOLDER, 'g'), '#{}');
}

function compilePlaceholder(template: string, content: string, use: KeyUse): Placeholder {
  const [, path, optional, hash] = CONTENT.exec(content)!;
  const steps = path!.split('.');
  const isOnInstance = steps[0] === 'this' && steps.shift() !== undefined;
  const convert = hash ? hashOf : textOf;
  const refusal = (found: string, advice: string, cause?: unknown): InvalidArgumentError =>
    new InvalidArgumentError(
      `#{${content}} in the key found ${found}, so the method was not run. ${advice}`,
      {
        ...(cause !== undefined && { cause }),
        detail: `#{${content}} in the key ${quote(template)} found ${found}, so the method was not run. ${advice}`,
      },
    );
  const ifMissing =
    use === 'once'
      ? 'Without an id, a duplicate cannot be told from a new event: reject the call earlier, or make the key from what it does carry.'
      : `Check the argument. If all calls without it may count as one name, write #{${path}?${hash ?? ''}}.`;
  return {
    find(args, instance) {
      let value: unknown = isOnInstance ? instance : args;
      for (const step of steps) value = (value as Record<string, unknown> | null | undefined)?.[step];
      return value;
    },
    toText(value) {
      let text: string | undefined;
      try {
        text = optional ? optionalPart(value, convert) : convert(value);
      } catch (error) {
        const advice = 'Pass plain data, or give a key function.';
        // A getter's error may say anything, so it stays out of the message.
        throw error instanceof InvalidArgumentError
          ? refusal(error.message, advice)
          : refusal('data that cannot be read', advice, error);
      }
      if (text !== undefined) return text;
      if (value === '' && use === 'cache') return '';
      throw refusal(
        describe(value),
        value === undefined || value === null || value === ''
          ? ifMissing
          : `It needs text, a finite number, a boolean, a valid Date or an id with its own toString(). For other data, write #{${path}|hash}.`,
      );
    },
  };
}

import { checkName, describe, invalid } from '../core/arguments.js';
import { InvalidArgumentError, messageOf, quote } from '../core/errors.js';
import { hashOf, optionalPart, textOf } from './key-part.js';

const PLACEHOLDER = /#\{([^{}]*)\}/;
/** A path, then `?` if it is optional, then `|hash`. */
const CONTENT = /^(\d+(?:\.[^.\s?|]+)*)(\?)?(\s*\|\s*hash)?$/;
/** `${id}`, `{0}` and Spring's `#id`. As plain text, they would give every call the same key. */
const FOREIGN_PLACEHOLDER = /\$\{[^{}]*\}|(?<!#)\{\d+(\.[^{}]*)?\}|(?<![\p{L}\d}])#\w+/u;

/** Compiles `'order:#{0.id}'`, where 0 is the method's first argument, to a function of the arguments. */
export function compileTemplate(template: string): (args: readonly unknown[]) => string {
  checkName(template, 'The key');
  // Splitting on a group leaves the text at even places and the placeholders at odd ones.
  const parts = template.split(PLACEHOLDER).map((part, index) => {
    if (index % 2 === 0 ? part.includes('#{') : !CONTENT.test(part)) {
      throw invalid(
        'The key',
        "text with placeholders such as #{0}, #{1.user.id}, #{2?} or #{3|hash}, by the argument's position",
        template,
      );
    }
    return index % 2 === 0 ? part : compilePlaceholder(template, part);
  });
  const foreign = FOREIGN_PLACEHOLDER.exec(template);
  if (foreign) {
    throw new InvalidArgumentError(
      `${quote(foreign[0])} in the key ${quote(template)} is not a placeholder. Write #{0} or #{1.user.id}, ` +
        "by the argument's position. If it is meant as text, return it from a key function.",
    );
  }
  return (args) => {
    let key = '';
    for (const part of parts) key += typeof part === 'string' ? part : part(args);
    return key;
  };
}

function compilePlaceholder(template: string, content: string): (args: readonly unknown[]) => string {
  const [, path, optional, hash] = CONTENT.exec(content)!;
  const steps = path!.split('.');
  const toText = hash ? hashOf : textOf;
  const refusal = (found: string, advice: string): InvalidArgumentError =>
    new InvalidArgumentError(
      `#{${content}} in the key ${quote(template)} found ${found}, so the method was not run. ${advice}`,
    );
  return (args) => {
    let value: unknown = args;
    for (const step of steps) value = (value as Record<string, unknown> | null | undefined)?.[step];
    let text: string | undefined;
    try {
      text = optional ? optionalPart(value, toText) : toText(value);
    } catch (error) {
      throw refusal(messageOf(error), 'Pass plain data, or give a key function.');
    }
    if (text !== undefined) return text;
    throw refusal(
      describe(value),
      value === undefined || value === null || value === ''
        ? `Check the argument. If all calls without it may count as one name, write #{${path}?${hash ?? ''}}.`
        : `It needs text, a finite number, a boolean, a valid Date or an id with its own toString(). For other data, write #{${path}|hash}.`,
    );
  };
}

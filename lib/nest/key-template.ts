import { checkName, describe, invalid } from '../core/arguments.js';
import { InvalidArgumentError, quote } from '../core/errors.js';

const PLACEHOLDER = /#\{([^{}]*)\}/;
const PATH = /^\d+(\.[^.\s]+)*$/;
/** `${id}`, `{0}` and Spring's `#id`. As plain text, they would give every call the same key. */
const FOREIGN_PLACEHOLDER = /\$\{[^{}]*\}|(?<!#)\{\d+(\.[^{}]*)?\}|(?<![\p{L}\d}])#\w+/u;

/** Compiles `'order:#{0.id}'`, where 0 is the method's first argument, to a function of the arguments. */
export function compileTemplate(template: string): (args: readonly unknown[]) => string {
  checkName(template, 'The key');
  // Splitting on a group leaves the text at even places and the paths at odd ones.
  const parts = template.split(PLACEHOLDER).map((part, index) => {
    if (index % 2 === 0 ? part.includes('#{') : !PATH.test(part)) {
      throw invalid(
        'The key',
        "text with placeholders such as #{0} or #{1.user.id}, by the argument's position",
        template,
      );
    }
    return index % 2 === 0 ? part : part.split('.');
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
    for (const part of parts) key += typeof part === 'string' ? part : fill(template, part, args);
    return key;
  };
}

function fill(template: string, path: readonly string[], args: readonly unknown[]): string {
  let value: unknown = args;
  for (const step of path) value = (value as Record<string, unknown> | null | undefined)?.[step];
  const isText = typeof value === 'string' && value !== '';
  if (isText || Number.isFinite(value) || typeof value === 'bigint' || typeof value === 'boolean')
    return String(value);
  throw new InvalidArgumentError(
    `#{${path.join('.')}} in the key ${quote(template)} found ${describe(value)}, so the method was not run. ` +
      'It needs a non-empty string, a number or a boolean. Check the argument, or give a key function.',
  );
}

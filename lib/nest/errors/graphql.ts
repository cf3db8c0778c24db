import type { DiscoveryService } from '@nestjs/core';
import { RedissonError } from '../../core/errors.js';
import { answerTo } from './answers.js';

type Resolver = (...args: unknown[]) => unknown;

/** The little that is needed of graphql-js, which most apps do not install. */
interface Schema {
  getTypeMap(): Record<
    string,
    { getFields?(): Record<string, { resolve?: Resolver; subscribe?: Resolver }> }
  >;
}

/**
 * GraphQL sends an error's message to the caller, and ours name keys and hosts. This wraps the finished
 * schema's resolvers: a filter would miss field resolvers, and errors that the app's filters hand back.
 */
export function answerInGraphQL(discovery: DiscoveryService): void {
  for (const { name, instance } of discovery.getProviders()) {
    if (name !== 'GraphQLSchemaHost') continue;
    const types = schemaOf(instance as { schema: Schema })?.getTypeMap() ?? {};
    for (const [typeName, type] of Object.entries(types)) {
      // The introspection types are shared by every schema in the process.
      if (typeName.startsWith('__')) continue;
      for (const field of Object.values(type.getFields?.() ?? {})) {
        if (field.resolve) field.resolve = answering(field.resolve);
        if (field.subscribe) field.subscribe = answering(field.subscribe);
      }
    }
  }
}

function schemaOf(host: { schema: Schema }): Schema | undefined {
  try {
    return host.schema;
  } catch {
    // A federation gateway has no schema of its own.
    return undefined;
  }
}

function answering(resolve: Resolver): Resolver {
  return (...args) => {
    try {
      return withoutDetails(resolve(...args));
    } catch (error) {
      return rethrow(error);
    }
  };
}

/** GraphQL also takes a returned error as a failure, and a promise or an error for each item of a list. */
function withoutDetails(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(withoutDetails);
  if (typeof Reflect.get(value, 'then') === 'function')
    return (value as PromiseLike<unknown>).then(withoutDetails, rethrow);
  return toPublicError(value);
}

function rethrow(error: unknown): never {
  throw toPublicError(error);
}

/** Of the same class, for the app's `formatError`. */
function toPublicError(error: unknown): unknown {
  if (!(error instanceof RedissonError)) return error;
  const { message, ...extensions } = answerTo(error);
  const copy = new (error.constructor as new (message: string) => RedissonError)(message);
  Object.defineProperty(copy, 'cause', { value: error });
  return Object.assign(copy, extensions, { extensions });
}

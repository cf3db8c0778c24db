import { INTERCEPTORS_METADATA, METHOD_METADATA, SSE_METADATA } from '@nestjs/common/constants.js';
import type { DiscoveryService } from '@nestjs/core';
import { InvalidArgumentError } from '../../core/errors.js';
import type { Method } from '../wrapping.js';
import { awaitingObservables } from './first-run.js';

/** Metadata on a prototype: for each method with `@Idempotent`, inherited ones included, a `Declared`. */
export const IDEMPOTENT_METHODS = Symbol.for('nestjs-redisson.idempotent-methods');

interface Declared {
  readonly prototype: object;
  readonly property: string | symbol;
  readonly title: string;
  readonly interceptor: unknown;
}

export function declaredOn(prototype: object): Declared[] {
  return (Reflect.getMetadata(IDEMPOTENT_METHODS, prototype) ?? []) as Declared[];
}

export function notARoute(title: string): InvalidArgumentError {
  return new InvalidArgumentError(
    `@Idempotent works only on an HTTP route with one response, and ${title} is not one. Use @Once.`,
  );
}

/**
 * Refuses `@Idempotent` wherever it would do nothing. It also makes it each route's last interceptor, so that
 * uploads have been read in whatever order the decorators stand. Call it before Nest registers the routes.
 */
export function prepareIdempotentRoutes(discovery: DiscoveryService): void {
  const controllers = discovery.getControllers();
  for (const wrapper of [...controllers, ...discovery.getProviders()]) {
    const owner: unknown = wrapper.instance ?? wrapper.metatype?.prototype;
    if (typeof owner !== 'object' || owner === null) continue;
    for (const { prototype, property, title, interceptor } of declaredOn(owner)) {
      const method = Reflect.get(prototype, property) as Method;
      const isRoute =
        Reflect.hasMetadata(METHOD_METADATA, method) && !Reflect.hasMetadata(SSE_METADATA, method);
      if (!isRoute || !controllers.some(({ metatype }) => metatype === wrapper.metatype))
        throw notARoute(title);
      const interceptors = (Reflect.getMetadata(INTERCEPTORS_METADATA, method) ?? []) as unknown[];
      if (!interceptors.includes(interceptor)) {
        throw new InvalidArgumentError(
          `A decorator above @Idempotent on ${title} replaces the method and drops its metadata. Put @Idempotent above it.`,
        );
      }
      const others = interceptors.filter((each) => each !== interceptor);
      Reflect.defineMetadata(INTERCEPTORS_METADATA, [...others, interceptor], method);
      Reflect.set(prototype, property, awaitingObservables(method));
    }
  }
}

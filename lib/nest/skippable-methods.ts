import { ServerResponse } from 'node:http';
import type { DiscoveryService } from '@nestjs/core';
import { InvalidArgumentError } from '../core/errors.js';
import type { Invocation, MethodSite } from './method-key.js';

/** These may resolve without running the method, so the method cannot be what answers a request. */
const SKIPPING_DECORATORS = ['Once', 'Cached', 'OnOneInstance', 'OncePerTick'];
/** Metadata on a prototype: such a decorator's name, by the name of its method. */
const SKIPPED = Symbol.for('nestjs-redisson.skipped-methods');

// Nest's metadata. The constants of gateways and microservices are in packages that most apps lack.
const [RES, NEXT, ACK] = [1, 2, 13];
const PARAMETERS = '__routeArguments__';
const PASSTHROUGH = '__responsePassthrough__';

/**
 * Records a skippable method for `checkHandlers`. Returns a check that rejects any call which passes it an HTTP
 * response, as a call of middleware does.
 */
export function markSkippable(decorator: string, site: MethodSite): ((call: Invocation) => void) | undefined {
  if (!SKIPPING_DECORATORS.includes(decorator)) return undefined;
  const { prototype, name, title } = site;
  Reflect.defineMetadata(
    SKIPPED,
    { ...Reflect.getOwnMetadata(SKIPPED, prototype), [name]: decorator },
    prototype,
  );
  return ({ args }) => {
    if (args.some(isResponse) && !Reflect.getMetadata(PASSTHROUGH, prototype.constructor, name))
      throw refusal(decorator, title, 'is given the HTTP response');
  };
}

/** Stops the start of an app with a handler that may be skipped, although only it can answer its caller. */
export function checkHandlers(discovery: DiscoveryService): void {
  for (const { metatype } of [...discovery.getControllers(), ...discovery.getProviders()]) {
    const instancePrototype = metatype?.prototype as Record<string, object> | undefined;
    let prototype: object | null | undefined = instancePrototype;
    for (; prototype; prototype = Reflect.getPrototypeOf(prototype)) {
      const skipped = (Reflect.getOwnMetadata(SKIPPED, prototype) ?? {}) as Record<string, string>;
      for (const [name, decorator] of Object.entries(skipped)) {
        const handler = Reflect.get(prototype, name) as object;
        const way = handler === instancePrototype![name] && directResponseOf(metatype!, name, handler);
        if (way) throw refusal(decorator, `${metatype!.name}.${name}`, `answers through ${way}`);
      }
    }
  }
}

/** A parameter's number means something else in each kind of handler: in a resolver, 1 is `@Context()`. */
function directResponseOf(type: object, name: string, handler: object): string | undefined {
  const parameters = Object.keys((Reflect.getMetadata(PARAMETERS, type, name) ?? {}) as object);
  const takes = (kind: number): boolean => parameters.some((key) => key.startsWith(`${kind}:`));
  if (Reflect.hasMetadata('path', handler) && !Reflect.getMetadata(PASSTHROUGH, type, name)) {
    if (takes(RES)) return '@Res()';
    if (takes(NEXT)) return '@Next()';
  }
  if (Reflect.hasMetadata('websockets:message_mapping', handler) && takes(ACK)) return '@Ack()';
  const patterns = (Reflect.getMetadata('microservices:pattern', handler) ?? []) as { streaming?: string }[];
  return patterns.some((pattern) => pattern?.streaming === 'pt_stream') ? '@GrpcStreamCall()' : undefined;
}

/** Fastify wraps Node's response. */
function isResponse(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return value instanceof ServerResponse || (value as { raw?: unknown }).raw instanceof ServerResponse;
}

function refusal(decorator: string, title: string, fault: string): InvalidArgumentError {
  return new InvalidArgumentError(
    `@${decorator} on ${title}: the method ${fault}, so a call that skips it would leave the caller unanswered. ` +
      `Return the answer instead, or move @${decorator} to a method that returns it.`,
  );
}

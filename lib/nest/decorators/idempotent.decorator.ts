import type { IncomingHttpHeaders } from 'node:http';
import { mixin, UseInterceptors } from '@nestjs/common';
import { checkFunction, checkName, checkOptions, type Duration, toFlag } from '../../core/arguments.js';
import { InvalidArgumentError } from '../../core/errors.js';
import { OnceSettings } from '../../once/once.js';
import { requestBinding } from '../client-binding.js';
import { type ClientOptions, requireParentheses, withContext } from '../guard-method.js';
import { IdempotentInterceptor, type IdempotentRoute } from '../idempotent/interceptor.js';
import { declaredOn, IDEMPOTENT_METHODS } from '../idempotent/routes.js';
import { requireNoEviction } from '../start-up-checks.js';
import { bindingToken } from '../tokens.js';

/** What `caller` gets, unless its parameter names the app's own type of request. */
interface AuthenticatedRequest {
  readonly headers: IncomingHttpHeaders;
  readonly user: Readonly<Record<string, unknown>>;
}

export interface IdempotentOptions<Request = AuthenticatedRequest> extends ClientOptions {
  /** How long a response is replayed. Default: 24 h. */
  ttl?: Duration;
  /** False lets a request without a key just run. Default: true, which answers it with 400. */
  required?: boolean;
  /** The id of whom a key belongs to. Default: `request.user`'s `id` or `sub`, else the request's credentials. */
  caller?: (request: Request) => unknown;
  /** A response whose stored text would be longer is not replayed. Default: 8 MiB. */
  maxValueBytes?: number;
}

/** Runs an HTTP route once for each `Idempotency-Key`, and replays its response to repeats. */
export function Idempotent<Request = AuthenticatedRequest>(
  options: IdempotentOptions<Request> = {},
): MethodDecorator {
  requireParentheses('Idempotent', arguments);
  return (prototype, property, descriptor: PropertyDescriptor | undefined) => {
    if (typeof prototype === 'function' || typeof descriptor?.value !== 'function')
      throw new InvalidArgumentError(
        "@Idempotent works only on a controller's methods. Put it on each route.",
      );
    const title = `${prototype.constructor.name}.${String(property)}`;
    const declared = declaredOn(prototype);
    if (declared.some((each) => each.prototype === prototype && each.property === property))
      throw new InvalidArgumentError(`@Idempotent stands twice on ${title}.`);
    const route = withContext(`@Idempotent on ${title}`, () => toRoute(options as IdempotentOptions, title));
    requireNoEviction(prototype, `@Idempotent on ${title}`, route.client);
    const interceptor = mixin(
      class extends IdempotentInterceptor {
        protected readonly route = route;
      },
    );
    requestBinding(interceptor.prototype as object, bindingToken(route.client));
    Reflect.defineMetadata(
      IDEMPOTENT_METHODS,
      [...declared, { prototype, property, title, interceptor }],
      prototype,
    );
    UseInterceptors(interceptor)(prototype, property, descriptor);
  };
}

function toRoute(options: IdempotentOptions, title: string): IdempotentRoute {
  checkOptions(options, ['ttl', 'required', 'caller', 'maxValueBytes', 'client'], 'Its options argument');
  const { ttl = '24h', required = true, caller, maxValueBytes, client } = options;
  if (caller !== undefined) checkFunction(caller, 'caller');
  return {
    title,
    client: client === undefined ? undefined : checkName(client, 'client'),
    settings: new OnceSettings({ ttl, maxValueBytes }, title),
    required: toFlag(required, 'required'),
    caller: caller as IdempotentRoute['caller'],
  };
}

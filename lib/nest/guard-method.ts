import { defer, isObservable, Observable, type ObservableInput, takeUntil } from 'rxjs';
import { checkName, checkOptions, toFlag } from '../core/arguments.js';
import { InvalidArgumentError } from '../core/errors.js';
import { currentHold } from '../core/holds/hold.js';
import { onAbort } from '../core/waiting/abort.js';
import { inTransactionsOf } from '../transactions/begin.js';
import { bindingOf, requestBinding } from './client-binding.js';
import type { Invocation, MethodSite } from './method-key.js';
import { markSkippable } from './skippable-methods.js';
import { needsNoEviction, requireNoEviction } from './start-up-checks.js';
import { bindingToken } from './tokens.js';
import { isObservableType, keepIdentity, type Method, refusingSubscribers } from './wrapping.js';

/** Calls `proceed` under some protection, and keeps that up until its promise settles. */
export type Guard = (invocation: Invocation, proceed: () => Promise<unknown>) => Promise<unknown>;

export interface ClientOptions {
  /** The `name` of a further client. Default: the unnamed one. */
  client?: string;
}

export interface GuardOptions extends ClientOptions {
  /** Says that the method returns an Observable, where the compiler emits no `design:returntype`. */
  observable?: boolean;
}

type Guardable = PromiseLike<unknown> | Observable<unknown>;

/** Fits a method that returns `Result`, and whose arguments suit a key function that takes `Args`. */
export interface GuardDecorator<Args extends unknown[] = [], Result = Guardable> {
  /** Matches no method. It makes the decorator a `MethodDecorator`, which `applyDecorators` asks for. */
  (target: object, property: string | symbol, descriptor: TypedPropertyDescriptor<'applyDecorators'>): void;
  <Method extends (...args: never[]) => Result>(
    target: object,
    property: string | symbol,
    descriptor: TypedPropertyDescriptor<Method> &
      (((...args: Args) => void) extends (...args: Parameters<Method>) => void
        ? unknown
        : "The key function's parameters must match the method's"),
  ): void;
}

const RETURNS_OBSERVABLE = Symbol.for('nestjs-redisson.observable');

/** Without parentheses, a decorator's factory gets the method as its arguments, and nothing would be guarded. */
export function requireParentheses(decorator: string, args: IArguments): void {
  const [, property, descriptor] = [...args] as unknown[];
  if (typeof descriptor !== 'object' || (typeof property !== 'string' && typeof property !== 'symbol'))
    return;
  throw new InvalidArgumentError(`@${decorator} on ${String(property)} needs parentheses: @${decorator}(…).`);
}

/**
 * The one wrapper behind every decorator. It checks that `options` has only `known` ones and `client`, and
 * itself handles `client` and `observable`. `makeGuard` runs once, when the class is defined.
 */
export function guardMethod<Args extends unknown[], Result = Guardable>(
  decorator: string,
  options: GuardOptions,
  known: readonly string[],
  makeGuard: (site: MethodSite) => Guard,
): GuardDecorator<Args, Result> {
  return (prototype: object, property: string | symbol, descriptor: PropertyDescriptor | undefined) => {
    const original: unknown = descriptor?.value;
    if (typeof prototype === 'function' || typeof original !== 'function') {
      throw new InvalidArgumentError(
        `@${decorator} works only on instance methods, and ${String(property)} is not one.`,
      );
    }
    const name = String(property);
    const title = `${prototype.constructor.name}.${name}`;
    const context = `@${decorator} on ${title}`;
    const returnType: unknown = Reflect.getOwnMetadata('design:returntype', prototype, property);
    const { client, observable } = withContext(context, () => checkGuardOptions(options, known));
    const declaresObservable = observable || isObservableType(returnType);
    const site = { prototype, name, title, declaresObservable };
    const guard = withContext(context, () => makeGuard(site));
    const checkCall = markSkippable(decorator, site);
    if (declaresObservable) Reflect.defineMetadata(RETURNS_OBSERVABLE, true, prototype, property);
    if (needsNoEviction(decorator, options)) requireNoEviction(prototype, context, client);
    const token = bindingToken(client);
    requestBinding(prototype, token);
    // Read at the first call, when all the method's decorators have been applied.
    let streams: boolean | undefined;
    descriptor!.value = keepIdentity(original as Method, function (...args) {
      streams ??= Reflect.hasOwnMetadata(RETURNS_OBSERVABLE, prototype, property);
      const start = (proceed: () => Promise<unknown>, signal?: AbortSignal): Promise<unknown> => {
        const binding = bindingOf(this, token, client, title);
        const invocation = { binding, instance: this as object, args, signal };
        checkCall?.(invocation);
        if (binding.isReady) return inTransactionsOf(args, () => guard(invocation, proceed));
        return binding.ready(invocation.instance, title).then(() => guard(invocation, proceed));
      };
      const invoke = (): unknown => (original as Method).apply(this, args);
      if (streams) return guardObservable(start, invoke);
      const result = guardPromise(start, invoke, site);
      return returnType === Promise ? result : refusingSubscribers(result, () => undeclaredObservable(site));
    });
  };
}

function checkGuardOptions(
  options: GuardOptions,
  known: readonly string[],
): { client: string | undefined; observable: boolean } {
  if (options === undefined && known.includes('ttl'))
    throw new InvalidArgumentError("It needs options with a ttl, as in { ttl: '10m' }.");
  checkOptions(options, [...known, 'client'], 'Its options argument');
  const { client, observable } = options;
  return {
    client: client === undefined ? undefined : checkName(client, 'client'),
    observable: toFlag(observable ?? false, 'observable'),
  };
}

function guardPromise(
  start: (proceed: () => Promise<unknown>) => Promise<unknown>,
  invoke: () => unknown,
  site: MethodSite,
): Promise<unknown> {
  try {
    return start(async () => {
      const result = await invoke();
      if (!isObservable(result)) return result;
      throw undeclaredObservable(site);
    });
  } catch (error) {
    return Promise.reject(error as Error);
  }
}

function undeclaredObservable(site: MethodSite): InvalidArgumentError {
  return new InvalidArgumentError(
    `${site.title} returns an Observable, which would run unguarded. Declare its return type as Observable<T>, ` +
      'without async and with Observable imported as a value (not `import type`), or pass { observable: true }.',
  );
}

export function withContext<T>(context: string, make: () => T): T {
  try {
    return make();
  } catch (error) {
    throw error instanceof InvalidArgumentError
      ? new InvalidArgumentError(`${context}: ${error.message}`, { detail: `${context}: ${error.detail}` })
      : error;
  }
}

/**
 * Guards each subscription until the stream ends or is unsubscribed. The end is passed on only after
 * the guard is released. A stream can be stopped, unlike a promise, so a lost hold stops it.
 */
function guardObservable(
  start: (proceed: () => Promise<unknown>, signal: AbortSignal) => Promise<unknown>,
  invoke: () => unknown,
): Observable<unknown> {
  return new Observable((subscriber) => {
    const unsubscribed = new AbortController();

    const proceed = async (): Promise<void> => {
      if (subscriber.closed) return;
      const lost = currentHold()?.signal;
      lost?.throwIfAborted();
      const stopped = new Observable<void>((stop) => {
        stop.add(onAbort(unsubscribed.signal, () => stop.next()));
        if (lost) stop.add(onAbort(lost, () => stop.error(lost.reason)));
      });
      await defer(() => invoke() as ObservableInput<unknown>)
        .pipe(takeUntil(stopped))
        .forEach((value) => subscriber.next(value));
    };

    start(proceed, unsubscribed.signal).then(
      () => subscriber.complete(),
      (error: unknown) => subscriber.closed || subscriber.error(error),
    );
    return () => unsubscribed.abort();
  });
}

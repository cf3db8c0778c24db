import { Inject, Optional } from '@nestjs/common';
import type { RedissonClient } from '../client.js';
import { InvalidArgumentError, quote } from '../core/errors.js';
import { sharedByBuilds } from '../core/shared-by-builds.js';

/** What decorated methods need from one client of the app that their instance belongs to. */
export interface Binding {
  /** Both the injection token and the property that it is injected into. */
  readonly token: symbol;
  /** False while the app starts. A guard is called only once this is true. */
  readonly isReady: boolean;
  /** Waits for the client. Rejects if the client is itself waiting for `instance`. */
  ready(instance: object, method: string): Promise<void>;
  readonly client: RedissonClient;
  /** The decorators' default wait, in milliseconds. */
  readonly waitTime: number;
  readonly isClosed: boolean;
  /** Whether the app has this object among its providers. */
  provides(instance: object): boolean;
  /** Throws if another class has derived the same name for a limit or a job. */
  noteDerivedName(owner: abstract new () => unknown, name: string): void;
  warn(topic: string, message: string): void;
  /** Runs the job if this process leads the election of that name. */
  runOnLeader<T>(name: string, job: () => Promise<T>): Promise<T | undefined>;
}

/** Metadata on a class: each `.method` that its decorators append to its name. */
export const DERIVED_SUFFIXES = Symbol.for('nestjs-redisson.derived-suffixes');

/** The bindings of every app in this process that has not closed. */
export const openBindings: Set<Binding> = sharedByBuilds('running', () => new Set());

const discovered = new WeakMap<object, Record<symbol, Binding>>();

/** Has Nest inject the binding into each instance that it constructs, in whatever scope. */
export function requestBinding(prototype: object, token: symbol): void {
  if (Reflect.hasMetadata(token, prototype)) return;
  Reflect.defineMetadata(token, true, prototype);
  Inject(token)(prototype, token);
  Optional()(prototype, token);
}

/** Nest injects nothing into what `useFactory` and `useValue` give it, so those are looked up by identity. */
export function bindingOf(
  instance: unknown,
  token: symbol,
  client: string | undefined,
  method: string,
): Binding {
  if (typeof instance !== 'object' || instance === null) {
    throw new InvalidArgumentError(
      `${method} was called without its object. Call it as a method, or bind it.`,
    );
  }
  const injected = (instance as Record<symbol, Binding | undefined>)[token];
  if (injected) return injected;
  const known = discovered.get(instance)?.[token];
  if (known?.isClosed === false) return known;
  const found = [...openBindings].find((each) => each.token === token && each.provides(instance)) ?? known;
  if (found === undefined) throw unbound(method, client);
  discovered.set(instance, { ...discovered.get(instance), [token]: found });
  return found;
}

function unbound(method: string, client: string | undefined): InvalidArgumentError {
  const [named, options] =
    client === undefined ? ['', ''] : [` named ${quote(client)}`, `{ name: ${quote(client)} }`];
  return new InvalidArgumentError(
    `${method} cannot be guarded, so it was not run: its object has no Redisson client${named}. ` +
      `Import RedissonModule.forRoot(${options}), and let Nest create the object. ` +
      'In tests, import RedissonTestingModule or call attachFakeRedisson(object). ' +
      'A constructor or a factory is too early: use onModuleInit. For a request-scoped provider, use useClass rather than useFactory.',
  );
}

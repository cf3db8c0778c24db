import { Inject, Optional } from '@nestjs/common';
import type { RedissonClient } from '../client.js';
import { InvalidArgumentError } from '../core/errors.js';

/** What decorated methods need from the app that their instance belongs to. */
export interface Binding {
  readonly client: RedissonClient;
  /** The decorators' default wait, in milliseconds. */
  readonly waitTime: number;
  readonly isClosed: boolean;
  /** Whether the app has this object among its providers. */
  provides(instance: object): boolean;
  /** Records that the class has derived a key from its name. */
  noteDerivedName(owner: abstract new () => unknown): void;
  warn(topic: string, message: string): void;
  /** Runs the job if this process leads the election of that name. */
  runOnLeader<T>(name: string, job: () => Promise<T>): Promise<T | undefined>;
}

/** Both the injection token and the property that it is injected into. */
export const BINDING = Symbol.for('nestjs-redisson.binding');
/** Metadata on a class some of whose keys are derived from its name. */
export const DERIVES_NAME = Symbol.for('nestjs-redisson.derives-name');

// Shared through the global object, because an app can load both the ESM and the CommonJS build.
const RUNNING = Symbol.for('nestjs-redisson.running');
export const runningApps: Set<Binding> = ((globalThis as { [RUNNING]?: Set<Binding> })[RUNNING] ??=
  new Set());

const discovered = new WeakMap<object, Binding>();

/** Has Nest inject the binding into each instance that it constructs, in whatever scope. */
export function requestBinding(prototype: object): void {
  if (Reflect.hasMetadata(BINDING, prototype)) return;
  Reflect.defineMetadata(BINDING, true, prototype);
  Inject(BINDING)(prototype, BINDING);
  Optional()(prototype, BINDING);
}

/** Nest injects nothing into what `useFactory` and `useValue` give it, so those are looked up by identity. */
export function bindingOf(instance: unknown, method: string): Binding {
  if (typeof instance !== 'object' || instance === null) {
    throw new InvalidArgumentError(
      `${method} was called without its object. Call it as a method, or bind it.`,
    );
  }
  const injected = (instance as { [BINDING]?: Binding })[BINDING];
  if (injected) return injected;
  const known = discovered.get(instance);
  if (known?.isClosed === false) return known;
  const found = [...runningApps].find((app) => app.provides(instance)) ?? known;
  if (found === undefined) {
    throw new InvalidArgumentError(
      `${method} cannot be guarded, so it was not run: its object has no Redisson client. ` +
        'Import RedissonModule.forRoot() (in tests, RedissonTestingModule), and let Nest create the object. ' +
        'A constructor or a factory is too early: use onModuleInit. For a request-scoped provider, use useClass rather than useFactory.',
    );
  }
  discovered.set(instance, found);
  return found;
}

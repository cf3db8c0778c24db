import { setImmediate as nextTurn } from 'node:timers/promises';
import { Inject, Optional } from '@nestjs/common';
import { RedissonClient } from '../client.js';
import { InvalidArgumentError, quote } from '../core/errors.js';
import { sharedByBuilds } from '../core/shared-by-builds.js';
import { DEFAULT_REQUEST_WAIT } from '../options.js';
import type { LeaderElection } from '../primitives/leader-election/leader-election.js';
import type { Runtime } from '../runtime.js';
import { bindingToken } from './tokens.js';

export type Class = abstract new () => unknown;

/** What a binding asks of the app around it. */
export interface BindingHost {
  /** Whether the app has this object among its providers. */
  provides(instance: object): boolean;
  /** Whether the client of `binding` cannot be made until `instance` and its users have been. */
  clientDependsOn(binding: ClientBinding, instance: object): boolean;
}

/**
 * Connects decorated methods to one client. It is created before that client, so that the client's options may
 * come from a decorated provider. Its fields are private because it is injected into every decorated service.
 */
export class ClientBinding {
  readonly name: string | undefined;
  /** Both the injection token and the property that it is injected into. */
  readonly token: symbol;
  /** The decorators' default wait, in milliseconds. */
  waitTime = DEFAULT_REQUEST_WAIT;
  readonly #host: BindingHost;
  readonly #classByName = new Map<string, Class>();
  readonly #elections = new Map<string, { election: LeaderElection; started: Promise<void> }>();
  readonly #earlyCalls: (() => void)[] = [];
  #client: RedissonClient | undefined;

  constructor(name: string | undefined, host: BindingHost) {
    this.name = name;
    this.token = bindingToken(name);
    this.#host = host;
  }

  get client(): RedissonClient {
    return this.#client!;
  }

  /** @internal */
  get runtime(): Runtime {
    return RedissonClient.runtimeOf(this.client);
  }

  /** False while the app starts. A guard is called only once this is true. */
  get isReady(): boolean {
    return this.#client !== undefined;
  }

  attach(client: RedissonClient): void {
    this.#client = client;
    this.waitTime = this.runtime.settings.waitTime ?? DEFAULT_REQUEST_WAIT;
    for (const resume of this.#earlyCalls.splice(0)) resume();
  }

  /** Waits for the client. Rejects if the client is itself waiting for `instance`. */
  async ready(instance: object, method: string): Promise<void> {
    // By then Nest has looked up the dependencies of every provider.
    await nextTurn();
    if (this.isReady) return;
    if (this.#host.clientDependsOn(this, instance)) {
      throw new InvalidArgumentError(
        `${method} cannot be guarded yet, so it was not run: RedissonModule.forRootAsync() needs its object to make the client. ` +
          'Get the options from a method without a decorator, and call this one from onModuleInit or later.',
      );
    }
    await new Promise<void>((resume) => this.#earlyCalls.push(resume));
  }

  provides(instance: object): boolean {
    return this.#host.provides(instance);
  }

  /** Throws if another class has derived the same name for a limit or a job. */
  noteDerivedName(owner: Class, name: string): void {
    const first = this.#classByName.get(name);
    if (first === undefined) this.#classByName.set(name, owner);
    else if (first !== owner) {
      throw new InvalidArgumentError(
        `Two classes are named ${owner.name}, so each one's ${name} would share the other's limit, job or results. ` +
          'Rename one class, or give its decorator a key of its own.',
      );
    }
  }

  warn(topic: string, message: string): void {
    this.runtime.log.warn(topic, message, 10_000);
  }

  /** Runs the job if this process leads the election of that name. */
  async runOnLeader<T>(name: string, job: () => Promise<T>): Promise<T | undefined> {
    let candidate = this.#elections.get(name);
    if (candidate === undefined) {
      const election = this.client.getLeaderElection(name);
      this.#elections.set(name, (candidate = { election, started: election.start(() => undefined) }));
    }
    await candidate.started.catch((error: unknown) => {
      this.#elections.delete(name);
      throw error;
    });
    return candidate.election.runIfLeader(job);
  }
}

/** The bindings of every app in this process that has not closed. */
export const openBindings: Set<ClientBinding> = sharedByBuilds('running', () => new Set());

const discovered = new WeakMap<object, Record<symbol, ClientBinding>>();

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
): ClientBinding {
  if (typeof instance !== 'object' || instance === null) {
    throw new InvalidArgumentError(
      `${method} was called without its object. Call it as a method, or bind it.`,
    );
  }
  const injected = (instance as Record<symbol, ClientBinding | undefined>)[token];
  if (injected) return injected;
  const known = discovered.get(instance)?.[token];
  if (known && openBindings.has(known)) return known;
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

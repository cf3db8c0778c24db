import { setImmediate as nextTurn } from 'node:timers/promises';
import { RedissonClient } from '../client.js';
import { InvalidArgumentError } from '../core/errors.js';
import { DEFAULT_REQUEST_WAIT } from '../options.js';
import type { LeaderElection } from '../primitives/leader-election/leader-election.js';
import type { Runtime } from '../runtime.js';
import { type Binding, openBindings } from './binding.js';
import { bindingToken } from './tokens.js';

type Class = abstract new () => unknown;

/** What a binding asks of the app around it. */
export interface BindingHost {
  provides(instance: object): boolean;
  /** Whether the client of `binding` cannot be made until `instance` and its users have been. */
  clientDependsOn(binding: Binding, instance: object): boolean;
}

/**
 * Connects decorated methods to one client. It is created before that client, so that the client's options may
 * come from a decorated provider. Its fields are private because it is injected into every decorated service.
 */
export class ClientBinding implements Binding {
  readonly name: string | undefined;
  readonly token: symbol;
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

  get runtime(): Runtime {
    return RedissonClient.runtimeOf(this.client);
  }

  get isReady(): boolean {
    return this.#client !== undefined;
  }

  get isClosed(): boolean {
    return !openBindings.has(this);
  }

  attach(client: RedissonClient): void {
    this.#client = client;
    this.waitTime = this.runtime.settings.waitTime ?? DEFAULT_REQUEST_WAIT;
    for (const resume of this.#earlyCalls.splice(0)) resume();
  }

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

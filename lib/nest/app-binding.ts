import type { DiscoveryService } from '@nestjs/core';
import type { RedissonClient } from '../client.js';
import { quote } from '../core/errors.js';
import type { Log } from '../core/log.js';
import { DEFAULT_REQUEST_WAIT } from '../core/options.js';
import type { LeaderElection } from '../primitives/leader-election/leader-election.js';
import { type Binding, DERIVES_NAME, runningApps } from './binding.js';

type Class = abstract new () => unknown;

/** One app's binding. It is visible on every decorated service, so it keeps its fields private. */
export class AppBinding implements Binding {
  readonly waitTime: number;
  readonly #client: RedissonClient;
  readonly #discovery: DiscoveryService;
  readonly #log: Log;
  readonly #classByName = new Map<string, Class>();
  readonly #elections = new Map<string, { election: LeaderElection; started: Promise<void> }>();

  constructor(client: RedissonClient, discovery: DiscoveryService, log: Log, waitTime: number | undefined) {
    this.#client = client;
    this.#discovery = discovery;
    this.#log = log;
    this.waitTime = waitTime ?? DEFAULT_REQUEST_WAIT;
    runningApps.add(this);
  }

  get client(): RedissonClient {
    return this.#client;
  }

  get isClosed(): boolean {
    return !runningApps.has(this);
  }

  onModuleInit(): void {
    for (const { metatype, instance } of [
      ...this.#discovery.getProviders(),
      ...this.#discovery.getControllers(),
    ]) {
      const owner: unknown = (instance as object | undefined)?.constructor ?? metatype;
      if (typeof owner === 'function' && Reflect.hasMetadata(DERIVES_NAME, owner))
        this.noteDerivedName(owner as Class);
    }
  }

  onApplicationShutdown(): void {
    runningApps.delete(this);
  }

  provides(instance: object): boolean {
    return this.#discovery
      .getProviders()
      .some(
        (provider) =>
          provider.instance === instance ||
          (provider.isTransient &&
            provider.getStaticTransientInstances().some((made) => made?.instance === instance)),
      );
  }

  noteDerivedName(owner: Class): void {
    const first = this.#classByName.get(owner.name);
    if (first === undefined) this.#classByName.set(owner.name, owner);
    if (first === undefined || first === owner) return;
    this.#log.warnOnce(
      `derived ${owner.name}`,
      `Two classes are named ${quote(owner.name)}, so their decorators without a key share the same locks and limits. Give them keys.`,
    );
  }

  warn(topic: string, message: string): void {
    this.#log.warn(topic, message, 10_000);
  }

  async runOnLeader<T>(name: string, job: () => Promise<T>): Promise<T | undefined> {
    let candidate = this.#elections.get(name);
    if (candidate === undefined) {
      const election = this.#client.getLeaderElection(name);
      this.#elections.set(name, (candidate = { election, started: election.start(() => undefined) }));
    }
    await candidate.started;
    return candidate.election.runIfLeader(job);
  }
}

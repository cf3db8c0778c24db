import { Inject, Injectable } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import type { RedissonClient } from '../client.js';
import type { Log } from '../core/log.js';
import { type BindingHost, type ClientBinding, openBindings } from './client-binding.js';
import { getRedissonToken } from './tokens.js';

type Provider = ReturnType<DiscoveryService['getProviders']>[number];

/** All the clients of one app, whichever `forRoot()` and whichever build made them. */
@Injectable()
export class AppClients implements BindingHost {
  readonly #discovery: DiscoveryService;
  #all: ClientBinding[] | undefined;
  #windingDown: Promise<unknown> | undefined;

  constructor(@Inject(DiscoveryService) discovery: DiscoveryService) {
    this.#discovery = discovery;
  }

  /** In the order of their imports. Not to be read before Nest has made every provider. */
  get all(): readonly ClientBinding[] {
    return (this.#all ??= this.#discovery
      .getProviders()
      .map((provider) => provider.instance as ClientBinding)
      .filter((instance) => openBindings.has(instance)));
  }

  get log(): Log {
    return (this.all.find(({ name }) => name === undefined) ?? this.all[0]!).runtime.log;
  }

  get mapsErrors(): boolean {
    return this.all.every(({ runtime }) => runtime.settings.mapHttpErrors);
  }

  named(name: string): RedissonClient | undefined {
    return this.all.find((binding) => binding.name === name)?.client;
  }

  provides(instance: object): boolean {
    return this.#discovery.getProviders().some((provider) => hasMade(provider, instance));
  }

  clientDependsOn(binding: ClientBinding, instance: object): boolean {
    const module = this.#providerOf(binding).host!;
    const needed = new Set<Provider>([module.getProviderByKey(getRedissonToken(binding.name))]);
    for (const provider of needed) {
      if (hasMade(provider, instance)) return true;
      provider.getCtorMetadata()?.forEach((dependency) => needed.add(dependency));
      provider.getPropertiesMetadata()?.forEach(({ wrapper }) => needed.add(wrapper));
    }
    return false;
  }

  /**
   * Makes the binding's module the first to start and the last to stop. Nest orders hooks by distance from
   * the root, and puts all global modules, such as the one that stops BullMQ's workers, at the same one.
   */
  open(binding: ClientBinding, client: RedissonClient): void {
    binding.attach(client);
    openBindings.add(binding);
    this.#all = undefined;
    this.#providerOf(binding).host!.distance = Infinity;
  }

  /** Resolves when Nest may go on to close its servers. */
  windDown(): Promise<unknown> {
    return (this.#windingDown ??= Promise.all(
      this.all.map(({ runtime }) => runtime.holds.windDown(runtime.settings.shutdownTimeout)),
    ));
  }

  async close(): Promise<void> {
    const group = this.all.map(({ runtime }) => runtime.holds);
    await Promise.all(this.all.map(({ runtime }) => runtime.drain(group)));
    await Promise.all(this.all.map(({ client }) => client.close()));
    for (const binding of this.all) openBindings.delete(binding);
  }

  #providerOf(binding: ClientBinding): Provider {
    return this.#discovery.getProviders().find((provider) => provider.instance === binding)!;
  }
}

function hasMade(provider: Provider, instance: object): boolean {
  return (
    provider.instance === instance ||
    (provider.isTransient &&
      provider.getStaticTransientInstances().some((made) => made?.instance === instance))
  );
}

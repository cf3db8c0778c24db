import { CONTENDERS } from '../contenders/index.mjs';
import { STORES } from '../stores/index.mjs';
import { Proxy } from './proxy.mjs';

/** The servers of a run as seen from afar: Redis and the other stores, each behind the proxy. */
export class Network {
  proxy = new Proxy();
  /** The name and version of each store that runs, Redis aside. */
  versions = [];
  #addresses = new Map();
  #directAddresses = new Map();
  #servers = [];

  /** Starts the stores that these contenders need. One that does not start is left out, with a message. */
  async open(redisAddress, contenders) {
    this.#addresses.set('redis', await this.proxy.before(redisAddress));
    for (const store of new Set(contenders.map(storeOf).filter((each) => each !== 'redis'))) {
      const server = await STORES[store](this.proxy).catch((error) =>
        console.error(`Skipping ${store}: ${error.message}`),
      );
      if (!server) continue;
      this.#servers.push(server);
      this.#directAddresses.set(store, server.address);
      if (server.version) this.versions.push(server.version);
      this.#addresses.set(store, await this.proxy.before(server.address));
    }
  }

  /** Undefined for a contender whose store is missing. */
  addressOf(contender) {
    return this.#addresses.get(storeOf(contender));
  }

  /** Without the proxy. Undefined for a contender on Redis. */
  directAddressOf(contender) {
    return this.#directAddresses.get(storeOf(contender));
  }

  async stop() {
    await Promise.all([this.proxy, ...this.#servers].map((each) => each.stop()));
  }
}

const storeOf = (contender) => CONTENDERS[contender].store ?? 'redis';

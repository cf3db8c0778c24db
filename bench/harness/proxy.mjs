import { connect } from '../contenders/connect.mjs';
import { now } from './probes.mjs';
import { median } from './statistics.mjs';
import { Worker } from './worker.mjs';

const PINGS = 200;

/** The network of a run: one process that delays every request to every server alike. */
export class Proxy {
  #process = new Worker({ main: 'proxy-main.mjs' });

  /** The address that reaches the same server through the proxy. */
  async before(address) {
    return { ...address, port: await this.#process.call('listen', address.port) };
  }

  /** Beside the result of `work`: the mean milliseconds that a request was held, and the percent of a core used. */
  async during(work) {
    const start = await this.#process.call('totals');
    const result = await work();
    const end = await this.#process.call('totals');
    const grown = (total) => end[total] - start[total];
    if (grown('requests') === 0) return { result };
    return {
      result,
      delay: grown('delay') / grown('requests'),
      proxyCpu: (grown('cpu') / grown('time')) * 100,
    };
  }

  stop() {
    return this.#process.stop();
  }
}

/** The median milliseconds that a Redis at this address takes to answer PING. */
export async function roundTrip(address) {
  const redis = await connect(address);
  const taken = [];
  while (taken.length < PINGS) {
    const start = now();
    await redis.ping();
    taken.push(now() - start);
  }
  redis.disconnect();
  return median(taken);
}

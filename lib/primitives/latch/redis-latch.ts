import type { Keys } from '../../core/keys.js';
import type { Transport } from '../../core/redis/transport.js';
import { countDown, deleteLatch, readLatch, setCount } from './latch.lua.js';
import type { LatchStore } from './store.js';

export class RedisLatch implements LatchStore {
  readonly channels: [own: string, java: string];
  private readonly keys: [latch: string, opening: string];

  constructor(
    private readonly transport: Transport,
    keys: Keys,
    name: string,
  ) {
    const main = keys.main(name);
    this.keys = [main, keys.own('opening', main)];
    this.channels = [
      this.keys[1],
      `${keys.prefix}redisson_countdownlatch__channel__${keys.javaLatchTag(main)}`,
    ];
  }

  async trySet(count: number): Promise<boolean> {
    return (await this.transport.run(setCount, this.keys, [count, this.channels[1]])) === 1;
  }

  async countDown(): Promise<void> {
    await this.transport.run(countDown, this.keys, [this.channels[1]]);
  }

  async delete(): Promise<boolean> {
    return (await this.transport.run(deleteLatch, this.keys, [this.channels[1]])) === 1;
  }

  read(): Promise<[count: number, opening: string]> {
    return this.transport.run(readLatch, this.keys, []);
  }
}

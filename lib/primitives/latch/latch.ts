import { checkName, checkOptions, toCount } from '../../core/arguments.js';
import type { Runtime } from '../../core/runtime.js';
import { Call, WAIT_OPTIONS, type WaitOptions } from '../../core/waiting/call.js';
import { countDown, deleteLatch, readLatch, setCount } from './latch.lua.js';
import { LatchTarget } from './target.js';

/** A gate that opens when its count reaches zero. A latch that was never set is open. */
export interface CountDownLatch {
  readonly name: string;
  /** Sets the count if the latch is open. */
  trySetCount(count: number): Promise<boolean>;
  countDown(): Promise<void>;
  getCount(): Promise<number>;
  /** Resolves to true once the latch opens, or to false when `waitTime` runs out. */
  await(options?: WaitOptions): Promise<boolean>;
  /** Opens the latch, and resolves to whether it was closed. */
  delete(): Promise<boolean>;
}

export class RedisLatch implements CountDownLatch {
  readonly #runtime: Runtime;
  readonly #keys: [latch: string, opening: string];
  readonly #channel: string;

  constructor(
    runtime: Runtime,
    readonly name: string,
  ) {
    const { keys } = runtime;
    const main = keys.main(checkName(name, 'The latch name'));
    this.#runtime = runtime;
    this.#keys = [main, keys.own('opening', main)];
    this.#channel = `${keys.prefix}redisson_countdownlatch__channel__${keys.javaLatchTag(main)}`;
  }

  async trySetCount(count: number): Promise<boolean> {
    return (
      (await this.#runtime.transport.run(setCount, this.#keys, [toCount(count, 'count'), this.#channel])) ===
      1
    );
  }

  async countDown(): Promise<void> {
    await this.#runtime.transport.run(countDown, this.#keys, [this.#channel]);
  }

  async getCount(): Promise<number> {
    const [count] = await this.#runtime.transport.run(readLatch, this.#keys, []);
    return count;
  }

  async await(options: WaitOptions = {}): Promise<boolean> {
    checkOptions(options, WAIT_OPTIONS, 'The options of await()');
    const runtime = this.#runtime;
    const call = new Call('latch', this.name, options, runtime.waitTime);
    const target = (): LatchTarget => new LatchTarget(runtime, this.#keys, this.#channel);
    return (await call.reported(() => runtime.lines.wait(this.#keys[1], target, call, {}))) === true;
  }

  async delete(): Promise<boolean> {
    return (await this.#runtime.transport.run(deleteLatch, this.#keys, [this.#channel])) === 1;
  }
}

import { once } from 'node:events';
import { Worker } from 'node:worker_threads';

/**
 * Waits for a moment without spinning. Node's timers count whole milliseconds and fire sooner or later
 * as other traffic wakes the loop, so a short `setTimeout` lasts longer for some contenders than for others.
 */
export class Alarm {
  #armed = new Int32Array(new SharedArrayBuffer(4));
  #due = new Float64Array(new SharedArrayBuffer(8));
  #thread = new Worker(new URL('alarm-thread.mjs', import.meta.url), {
    workerData: { armed: this.#armed, due: this.#due },
    execArgv: [],
  });

  /** `time` is on the clock of `now()`. One wait at a time. */
  until(time) {
    this.#due[0] = time;
    Atomics.store(this.#armed, 0, 1);
    Atomics.notify(this.#armed, 0);
    return once(this.#thread, 'message');
  }
}

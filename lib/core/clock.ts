import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers';

/** Node fires a longer timer at once. */
const MAX_DELAY = 2 ** 31 - 1;

/** Monotonic milliseconds. Every deadline in this library is on this clock. */
export function now(): number {
  return performance.now();
}

/** A timer that never fires early, however far off its time is. */
export class Alarm {
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly time: number,
    private readonly ring: () => void,
    private readonly keepsProcessAlive = true,
  ) {
    if (time !== Infinity) this.arm();
  }

  cancel(): void {
    clearTimeout(this.timer);
  }

  private arm(): void {
    const delay = Math.min(Math.max(Math.ceil(this.time - now()), 0), MAX_DELAY);
    this.timer = setTimeout(() => (now() < this.time ? this.arm() : this.ring()), delay);
    if (!this.keepsProcessAlive) this.timer.unref();
  }
}

/**
 * Waits until `work` settles, either way, or `millis` have passed. After a blocked event loop its answer
 * may be waiting in a socket, so the sockets are read first.
 */
export function settleWithin(millis: number, work: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const finish = (): void => {
      alarm.cancel();
      resolve();
    };
    const alarm = new Alarm(now() + millis, () => setImmediate(resolve));
    work.then(finish, finish);
  });
}

export function ignore(): void {}

import { fork } from 'node:child_process';
import { once } from 'node:events';

const CALL_TIMEOUT = 300_000;

/** A process that runs jobs, one call at a time. By default it loads one contender and one workload's jobs. */
export class Worker {
  #child;
  #exited;

  constructor({ main = 'worker-main.mjs', nodeFlags = [] } = {}) {
    // execArgv passes on flags such as --cpu-prof.
    this.#child = fork(new URL(main, import.meta.url), {
      execArgv: [...process.execArgv, '--expose-gc', ...nodeFlags],
      serialization: 'advanced',
    });
    this.#exited = once(this.#child, 'exit');
  }

  async call(job, input) {
    this.#child.send({ job, input });
    const [reply] = await Promise.race([
      once(this.#child, 'message', { signal: AbortSignal.timeout(CALL_TIMEOUT) }).catch((cause) => {
        throw new Error(`no answer to "${job}"`, { cause });
      }),
      this.#exited.then(([code, signal]) => {
        throw new Error(`the process ended (${signal ?? code}) during "${job}"`);
      }),
    ]);
    if (reply.error) throw new Error(reply.error);
    return reply.result;
  }

  kill() {
    this.#child.kill('SIGKILL');
  }

  async stop() {
    if (this.#child.connected) this.#child.disconnect();
    const timer = setTimeout(() => this.kill(), 10_000);
    await this.#exited;
    clearTimeout(timer);
  }
}

import { type ChildProcess, fork } from 'node:child_process';
import type { ClientOptions } from './topologies/topology.js';
import { type Deferred, deferred, until } from './until.js';
import type { FromWorker, JobContext, ToWorker } from './worker.js';

export type { JobContext };

// Jest runs this file from test/ as TypeScript; plain Node runs its copy in build/test/.
const compiledTests = new URL(import.meta.url.endsWith('.ts') ? '../../build/test/' : '../', import.meta.url);

/**
 * Forks a process with a connected client of its own. `jobs` is a module's path from test/, such as
 * `faults/jobs.js`, and each function that it exports is a job: `(context: JobContext, ...args) => result`.
 */
export async function spawnWorker(
  jobs: string,
  options: ClientOptions,
  execArgv: string[] = [],
): Promise<Worker> {
  const args = [new URL(jobs, compiledTests).href, JSON.stringify(options)];
  const program = new URL('support/worker.js', compiledTests);
  const worker = new Worker(fork(program, args, { execArgv, stdio: ['ignore', 'inherit', 'pipe', 'ipc'] }));
  await worker.event('ready').catch(async (error: unknown) => {
    await worker.kill();
    throw error;
  });
  return worker;
}

/** Arguments, results and events travel as JSON. */
export class Worker {
  readonly pid: number;
  /** Resolves to the exit code, or null after a kill. */
  readonly exited: Promise<number | null>;
  /** Everything that the jobs have emitted. The client's log lines are `log` events. */
  readonly events: { event: string; value: unknown }[] = [];
  stderr = '';
  alive = true;

  private readonly calls = new Map<number, Deferred<unknown>>();
  private readonly taken = new Map<string, number>();
  private lastId = 0;

  constructor(private readonly child: ChildProcess) {
    this.pid = child.pid!;
    child.stderr!.setEncoding('utf8').on('data', (text: string) => (this.stderr += text));
    child.on('message', (message: FromWorker) => this.receive(message));
    this.exited = new Promise((resolve) => {
      child.on('close', (code) => {
        this.alive = false;
        for (const call of this.calls.values()) call.reject(this.ended());
        resolve(code);
      });
    });
  }

  /** Runs a job. It rejects with the job's `name`, `message` and `code`, or when the process ends first. */
  run<T = unknown>(job: string, ...args: unknown[]): Promise<T> {
    const id = ++this.lastId;
    const call = deferred<unknown>();
    this.calls.set(id, call);
    if (this.alive) this.send({ id, job, args });
    else call.reject(this.ended());
    return call.promise as Promise<T>;
  }

  /** Runs a job whose end is of no interest, such as one that holds a lock until it is killed. */
  start(job: string, ...args: unknown[]): void {
    this.run(job, ...args).catch((error: Error) => (this.stderr += `${job}: ${error.message}\n`));
  }

  /** The value of the next event of that name, counting from the start, so that none is missed. */
  async event<T = unknown>(name: string, options: { timeout?: number } = {}): Promise<T> {
    const index = this.taken.get(name) ?? 0;
    this.taken.set(name, index + 1);
    const arrived = () => this.emitted(name).length > index;
    await until(() => arrived() || !this.alive, { timeout: 30_000, ...options, what: `event ${name}` }).catch(
      (error: Error) => Promise.reject(new Error(`${error.message}\n${this.stderr}`)),
    );
    if (!arrived()) throw this.ended();
    return this.emitted<T>(name)[index]!;
  }

  /** The values of all events of that name so far. */
  emitted<T = unknown>(name: string): T[] {
    return this.events.filter(({ event }) => event === name).map(({ value }) => value as T);
  }

  /** Resolves `signalled(name)` in the worker's jobs. */
  signal(name: string): void {
    this.send({ signal: name });
  }

  pause(): void {
    this.child.kill('SIGSTOP');
  }

  resume(): void {
    this.child.kill('SIGCONT');
  }

  async kill(): Promise<void> {
    this.child.kill('SIGKILL');
    await this.exited;
  }

  /** Closes the client, and resolves to the exit code once the process has ended by itself. */
  close(): Promise<number | null> {
    this.send({ close: true });
    return this.exited;
  }

  private send(message: ToWorker): void {
    // A send fails only when the process has ended, which `exited` reports.
    this.child.send(message, () => {});
  }

  private receive(message: FromWorker): void {
    if ('event' in message) return void this.events.push(message);
    const call = this.calls.get(message.id)!;
    this.calls.delete(message.id);
    if ('error' in message) call.reject(Object.assign(new Error(), message.error));
    else call.resolve(message.result);
  }

  private ended(): Error {
    return new Error(`Worker ${this.pid} has ended\n${this.stderr}`);
  }
}

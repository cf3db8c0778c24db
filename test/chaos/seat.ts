import { setTimeout as sleep } from 'node:timers/promises';
import { type FaultProxy, startProxy } from '../support/proxy.js';
import { spawnWorker, type Worker } from '../support/spawn.js';
import { clock, type Recorder } from './history.js';
import type { Assignment } from './jobs.js';

const EXIT_TIMEOUT = 20_000;

/** The place of one worker, and of its successors, with a fault proxy of its own to each server. */
export class Seat {
  worker!: Worker;
  /** Resolves when the current pause, if there is one, has ended. */
  awake = Promise.resolve();
  private readonly proxyByPort = new Map<number, FaultProxy>();
  private generation = 0;
  private working: Promise<unknown> | undefined;
  private killed: Worker | undefined;

  constructor(
    private readonly assignment: Assignment,
    private readonly databaseUrl: string,
    private readonly history: Recorder,
  ) {}

  get proxies(): FaultProxy[] {
    return [...this.proxyByPort.values()];
  }

  private get name(): string {
    return `${this.assignment.name}.${this.generation}`;
  }

  async addServer(port: number): Promise<void> {
    const proxy = await startProxy(port);
    proxy.recording = false;
    this.proxyByPort.set(port, proxy);
    if (this.generation > 0) this.sendRoutes();
  }

  async start(): Promise<void> {
    const worker = (this.worker = await spawnWorker('chaos/jobs.js', { url: this.databaseUrl }));
    this.generation++;
    const { name } = this;
    this.sendRoutes();
    this.working = worker.run('work', { ...this.assignment, name }).catch((error: Error) => {
      if (this.killed !== worker) this.history.record('surprise', { message: `${name}: ${error.message}` });
    });
  }

  pause(duration: number): Promise<void> {
    this.worker.pause();
    return (this.awake = sleep(duration).then(() => this.worker.resume()));
  }

  async kill(): Promise<void> {
    this.killed = this.worker;
    await this.worker?.kill();
    this.history.record('kill', { victim: this.name, at: clock() });
  }

  /** A process that a closed client keeps alive has leaked a timer or a socket. */
  async close(): Promise<void> {
    const overdue = setTimeout(() => void this.worker.kill(), EXIT_TIMEOUT);
    this.worker.signal('close');
    await this.working;
    const code = await this.worker.close();
    clearTimeout(overdue);
    if (code !== 0) this.history.record('surprise', { message: `${this.name} did not exit cleanly` });
  }

  async dispose(): Promise<void> {
    this.killed = this.worker;
    await this.worker?.kill();
    await Promise.all(this.proxies.map((proxy) => proxy.stop()));
  }

  private sendRoutes(): void {
    const ports = [...this.proxyByPort].map(([server, proxy]) => [server, proxy.port]);
    this.worker.start('route', Object.fromEntries(ports));
  }
}

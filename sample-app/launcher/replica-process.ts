import { type ChildProcess, fork } from 'node:child_process';
import type { Replica } from '../demo/replicas.service.js';
import type { Settings } from '../settings.js';

const STOP_TIMEOUT = 8_000;

export class ReplicaProcess {
  readonly listening: Promise<Replica>;
  private readonly child: ChildProcess;
  private readonly exited: Promise<void>;

  constructor(program: URL, settings: Settings, onFailure: (error: Error) => void) {
    this.child = fork(program, {
      env: { ...process.env, SHOP_SETTINGS: JSON.stringify(settings) },
      // Ctrl-C reaches the launcher alone, which then stops things in order.
      detached: true,
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    }).on('error', onFailure);
    this.listening = new Promise((resolve) => this.child.once('message', resolve));
    this.exited = new Promise((resolve) =>
      this.child.once('exit', (code, signal) => {
        onFailure(new Error(`Replica ${settings.name} ended (${signal ?? `exit code ${code}`}).`));
        resolve();
      }),
    );
  }

  kill(): Promise<void> {
    this.child.kill('SIGKILL');
    return this.exited;
  }

  async stop(): Promise<void> {
    this.child.kill('SIGTERM');
    const timer = setTimeout(() => this.child.kill('SIGKILL'), STOP_TIMEOUT);
    await this.exited;
    clearTimeout(timer);
  }
}

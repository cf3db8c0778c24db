import { randomUUID } from 'node:crypto';
import { symlink } from 'node:fs/promises';
import type { RedissonOptions } from 'nestjs-redisson';
import { spawnWorker, type Worker } from '../support/spawn.js';
import type { LibraryName } from './app/libraries/index.js';
import type { Setup } from './app/libraries/library.js';
import { call, type Step } from './app/plan.js';
import type { Price } from './app/shop.js';

/** A place in a plan where the replica stops until the test lets it go on. */
export interface Gate {
  step: Step;
  reached(): Promise<unknown>;
  open(): void;
}

/** The app of app/jobs.ts, in a process of its own. */
export class Replica {
  private constructor(readonly worker: Worker) {}

  static async start(library: LibraryName, setup: Setup, options: RedissonOptions): Promise<Replica> {
    await linkPackages();
    const worker = await spawnWorker('transactions/app/jobs.js', options);
    await worker.run('boot', library, setup, options).catch(async (error: unknown) => {
      await worker.kill();
      throw error;
    });
    return new Replica(worker);
  }

  get logs(): string[] {
    return this.worker.emitted('log');
  }

  run<T = unknown>(...steps: Step[]): Promise<T> {
    const result = this.worker.run<T>('perform', ...steps);
    // A test awaits a plan only after it has done something else, and never one that it kills.
    result.catch(() => {});
    return result;
  }

  /** The price as the cache serves it. */
  async price(id = 0): Promise<number> {
    return (await this.run<Price>(call('price', id))).amount;
  }

  gate(): Gate {
    const name = randomUUID();
    return {
      step: { do: 'stop', name },
      reached: () => this.worker.event(name),
      open: () => this.worker.signal(name),
    };
  }
}

/** Lets the compiled app find this folder's packages. */
export async function linkPackages(): Promise<void> {
  const link = new URL('../../build/test/transactions/node_modules', import.meta.url);
  await symlink(new URL('node_modules', import.meta.url), link).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'EEXIST') throw error;
  });
}

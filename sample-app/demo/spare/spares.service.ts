import { Injectable, type OnModuleDestroy, ServiceUnavailableException } from '@nestjs/common';
import { ReplicaProcess } from '../../launcher/replica-process.js';
import { settings } from '../../settings.js';
import type { Replica } from '../replicas.service.js';

const PROGRAM = new URL('main.js', import.meta.url);
const MAX_SPARES = 3;

export interface Spare extends Replica {
  /** Sends SIGKILL, and resolves once the process has gone. */
  kill(): Promise<void>;
}

/** Starts a further replica for each run that kills one, so that the shop itself stays up. */
@Injectable()
export class Spares implements OnModuleDestroy {
  private readonly running = new Set<ReplicaProcess>();

  /** @param signal Kills the replica, so that a run which nobody waits for makes room for the next. */
  start(signal: AbortSignal): Promise<Spare> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      if (this.running.size >= MAX_SPARES)
        throw new ServiceUnavailableException(
          `${MAX_SPARES} other runs have a replica of their own to kill, which is the limit`,
        );
      const spare = new ReplicaProcess(PROGRAM, { ...settings(), name: 'C' }, ({ message }) => {
        this.running.delete(spare);
        reject(new ServiceUnavailableException(message));
      });
      this.running.add(spare);
      signal.addEventListener('abort', () => {
        this.running.delete(spare);
        void spare.kill();
      });
      void spare.listening.then((replica) => resolve({ ...replica, kill: () => spare.kill() }));
    });
  }

  async onModuleDestroy(): Promise<void> {
    await Promise.all([...this.running].map((spare) => spare.kill()));
  }
}

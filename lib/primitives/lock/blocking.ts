import { now } from '../../core/clock.js';
import { isGrant, type SentAttempt, type TakeReply } from '../../core/holds/lockable.js';
import type { Operation } from '../../core/redis/operation.js';
import type { Transport } from '../../core/redis/transport.js';
import { BLOCK_TIME, type Waiter } from '../../core/waiting/waiter.js';
import type { LockKeys } from './keys.js';
import { unblock } from './queue.lua.js';
import { acquireWrite } from './write.lua.js';

/** After a blocking pop or its push has failed, waiters rely on messages alone for this long. */
const PAUSE = 10_000;
/** With a shorter `commandTimeout`, a blocked connection would pass for a dead one. */
const MIN_TIMEOUT = 10 * BLOCK_TIME;

type Args = [id: string, lease: number, ticket: string, wakeKey: string];

/**
 * Sends a writer's ordinary attempt behind a BLPOP. A release pushes to the list of the first ticket in the
 * wait queue, and Redis then runs that attempt with no round trip. The pop decides only when the attempt
 * runs, so a push that is lost or repeated cannot affect who holds the lock.
 */
export class BlockingAttempts {
  /** One attempt blocks for each lock. A second would only interrupt the first. */
  private readonly locks = new Set<string>();
  private pausedUntil = 0;

  private readonly operation: Operation<TakeReply, string[], Args> = {
    batchSize: 1,
    blocks: true,
    durable: true,
    needsReplicas: isGrant,
    send: (connection, payload, environment) => {
      const [lock, queue] = payload.keys as [string, string];
      if (connection.mayBlock) {
        // The lock may have been released since the last refusal, by a client that pushes nothing.
        const check = { ...payload, keys: [queue, lock], args: [''], countsReplicas: false };
        unblock.send(connection, check, environment).catch(() => connection.loadedScripts.clear());
        connection.send('blpop', [payload.args[3]!, `${BLOCK_TIME / 1000}`]).catch(this.pause);
      }
      const attempt = { ...payload, args: payload.args.slice(0, 3) };
      return acquireWrite(payload.keys).send(connection, attempt, environment);
    },
  };

  constructor(private readonly transport: Transport) {}

  isAvailable({ main }: LockKeys): boolean {
    const { connections, timeout } = this.transport;
    if (timeout < MIN_TIMEOUT || now() < this.pausedUntil || this.locks.has(main)) return false;
    const address = connections.topology.masterOf(connections.topology.slotOf(main));
    return address !== undefined && connections.forBlocking(address) !== undefined;
  }

  send(keys: string[], args: Args, waiter: Waiter): SentAttempt {
    const [main, queue] = keys as [string, string];
    const [, , ticket] = args;
    const request = this.transport.submit(this.operation, keys, args);
    request.confirmBy = waiter.call.confirmBy;
    waiter.interrupt = request.interrupt = () => {
      waiter.interrupt = request.interrupt = undefined;
      this.transport.run(unblock, [queue, main], [ticket]).catch(this.pause);
    };
    const end = (): void => {
      waiter.interrupt = request.interrupt = undefined;
      this.locks.delete(main);
    };
    this.locks.add(main);
    request.reply.then(end, end);
    return request;
  }

  private readonly pause = (): void => {
    this.pausedUntil = now() + PAUSE;
  };
}

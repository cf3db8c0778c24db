import type { DiscoveryService } from '@nestjs/core';
import { Alarm, now } from '../../core/clock.js';
import { messageOf } from '../../core/errors.js';
import type { Runtime } from '../../runtime.js';
import { isScheduled } from './schedule.js';
import type { ScheduledJob } from './scheduled-job.js';

/** Metadata on a prototype: the names of the methods that have `@OncePerTick`, inherited ones included. */
export const TICK_METHODS = Symbol.for('nestjs-redisson.tick-methods');
/** Metadata on such a method: a `JobFinder`. A method that overrides it has none. */
export const FIND_JOB = Symbol.for('nestjs-redisson.find-job');

export type JobFinder = (instance: object) => Promise<ScheduledJob>;

/** Nest says nothing when the last start-up hook has run, so the scheduler is looked at a few times. */
const LOOKS = [250, 1000, 4000];

/** Rejects if a job has no schedule. Each job that the scheduler starts then looks for ticks that a deploy has left. */
export async function startJobs(discovery: DiscoveryService, { log, holds }: Runtime): Promise<void> {
  const providers = [...discovery.getProviders(), ...discovery.getControllers()];
  const singletons = providers.filter((each) => each.isDependencyTreeStatic() && !each.isTransient);
  for (const instance of new Set(singletons.map((each): unknown => each.instance))) {
    if (typeof instance !== 'object' || instance === null) continue;
    for (const name of (Reflect.getMetadata(TICK_METHODS, instance) ?? []) as string[]) {
      const method = Reflect.get(instance, name) as () => Promise<unknown>;
      const job = await (Reflect.getMetadata(FIND_JOB, method) as JobFinder | undefined)?.(instance);
      if (job === undefined) continue;
      const startedAt = Date.now();
      const start = async (): Promise<unknown> => (await job.start(startedAt)) && method.call(instance);
      const fail = (error: unknown): void => {
        if (!holds.isShuttingDown)
          log.error(`${instance.constructor.name}.${name} failed: ${messageOf(error)}`);
      };
      const look = ([delay, ...later]: number[]): void => {
        if (delay === undefined || holds.isShuttingDown) return;
        new Alarm(
          now() + delay,
          () => (isScheduled(method, discovery) ? void start().catch(fail) : look(later)),
          false,
        );
      };
      look(LOOKS);
    }
  }
}

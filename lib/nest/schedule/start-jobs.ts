import type { DiscoveryService } from '@nestjs/core';
import { Alarm, now } from '../../core/clock.js';
import { InvalidArgumentError, messageOf, quote } from '../../core/errors.js';
import type { Runtime } from '../../runtime.js';
import { isScheduled } from './schedule.js';
import type { ScheduledJob } from './scheduled-job.js';

/** Metadata on a prototype: the names of the methods that have `@OncePerTick`, inherited ones included. */
export const TICK_METHODS = Symbol.for('nestjs-redisson.tick-methods');
/** Metadata on such a method: a `JobFinder`. A method that overrides it has none. */
export const FIND_JOB = Symbol.for('nestjs-redisson.find-job');

export interface NamedJob {
  readonly client: string | undefined;
  readonly name: string;
  readonly job: ScheduledJob;
}

export type JobFinder = (instance: object) => Promise<NamedJob>;

interface ProvidedJob extends NamedJob {
  readonly instance: object;
  readonly method: () => Promise<unknown>;
  /** The method and its provider, for messages. */
  readonly title: string;
}

/** Delays between checks for whether the scheduler has started. Nest has no event for the end of start-up. */
const POLL_DELAYS = [250, 1000, 4000];

/** Once the scheduler has started a job, runs the ticks that were missed during a deploy. */
export async function startJobs(discovery: DiscoveryService, { log, holds }: Runtime): Promise<void> {
  for (const { job, instance, method, title } of await findJobs(discovery)) {
    const startedAt = Date.now();
    const start = async (): Promise<unknown> => (await job.start(startedAt)) && method.call(instance);
    const fail = (error: unknown): void => {
      if (!holds.isShuttingDown) log.error(`${title} failed: ${messageOf(error)}`);
    };
    const poll = ([delay, ...later]: number[]): void => {
      if (delay === undefined || holds.isShuttingDown) return;
      new Alarm(
        now() + delay,
        () => (isScheduled(method, discovery) ? void start().catch(fail) : poll(later)),
        false,
      );
    };
    poll(POLL_DELAYS);
  }
}

/** Rejects if a job has no schedule, or the name of another: each tick would then run only one of the two. */
async function findJobs(discovery: DiscoveryService): Promise<ProvidedJob[]> {
  const jobs: ProvidedJob[] = [];
  const seen = new Set<object>();
  for (const provider of [...discovery.getProviders(), ...discovery.getControllers()]) {
    const instance: unknown = provider.instance;
    if (!provider.isDependencyTreeStatic() || provider.isTransient) continue;
    if (typeof instance !== 'object' || instance === null || seen.has(instance)) continue;
    seen.add(instance);
    for (const property of (Reflect.getMetadata(TICK_METHODS, instance) ?? []) as string[]) {
      const method = Reflect.get(instance, property) as () => Promise<unknown>;
      const found = await (Reflect.getMetadata(FIND_JOB, method) as JobFinder | undefined)?.(instance);
      if (found === undefined) continue;
      const title = `${instance.constructor.name}.${String(property)} (provider ${String(provider.name)} in ${provider.host?.name})`;
      const duplicate = jobs.find(({ client, name }) => client === found.client && name === found.name);
      if (duplicate) throw sameName(duplicate, title);
      jobs.push({ ...found, instance, method, title });
    }
  }
  return jobs;
}

function sameName(first: ProvidedJob, second: string): InvalidArgumentError {
  const message =
    `${first.title} and ${second} have the same name under @OncePerTick, so each tick would run only one of them. ` +
    "Provide the job once, or give each its own name, such as @OncePerTick('billing:#{this.region}').";
  return new InvalidArgumentError(message, { detail: `${message} The name is ${quote(first.name)}.` });
}

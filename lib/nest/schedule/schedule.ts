import type { DiscoveryService } from '@nestjs/core';
import { toLifetime } from '../../core/arguments.js';
import { InvalidArgumentError } from '../../core/errors.js';
import { cronTimetable, every, onlyAt, type Timetable } from './timetable.js';

// What @nestjs/schedule keeps on a method and in its registry. It is not imported, as most apps lack it.

interface CronOptions {
  cronTime: string | { valueOf(): number };
  timeZone?: string | null;
  utcOffset?: number | null;
  initialDelay?: number;
}

interface Registry {
  getIntervals(): string[];
  getCronJobs(): Map<
    string,
    { isActive?: boolean; running?: boolean; cronTime: { source: { valueOf(): unknown } } }
  >;
}

const cronOf = (method: object): CronOptions | undefined =>
  Reflect.getMetadata('SCHEDULE_CRON_OPTIONS', method) as CronOptions | undefined;

export async function timetableOf(method: object, title: string): Promise<Timetable> {
  const cron = cronOf(method);
  if (typeof cron?.cronTime === 'string')
    return cronTimetable(cron.cronTime, cron.timeZone ?? undefined, cron.utcOffset ?? undefined);
  if (cron !== undefined) return onlyAt(cron.cronTime.valueOf());
  const interval = Reflect.getMetadata('SCHEDULE_INTERVAL_OPTIONS', method) as
    { timeout: unknown } | undefined;
  if (interval !== undefined) return every(toLifetime(interval.timeout, `The interval of ${title}`));
  throw new InvalidArgumentError(
    `@OncePerTick on ${title} finds no schedule. Put @Cron or @Interval from @nestjs/schedule on the same method.`,
  );
}

/** Whether this app's scheduler runs the method from the start. Jobs without a name are told apart only by their schedules. */
export function isScheduled(method: object, discovery: DiscoveryService): boolean {
  const name = Reflect.getMetadata('SCHEDULER_NAME', method) as string | undefined;
  const cron = cronOf(method);
  if (cron?.initialDelay) return false;
  const provided = <T>(token: string): T[] =>
    discovery.getProviders().flatMap((provider) => (provider.name === token ? [provider.instance as T] : []));
  // The registry also has what the app added by hand, even where the module runs no jobs of this kind.
  const modules = provided<{ cronJobs?: boolean; intervals?: boolean }>('SCHEDULE_MODULE_OPTIONS');
  if (modules.length > 0 && !modules.some((options) => (cron ? options.cronJobs : options.intervals)))
    return false;
  return provided<Registry>('SchedulerRegistry').some((registry) => {
    if (cron === undefined) return registry.getIntervals().some((each) => each === (name ?? each));
    const jobs = [...registry.getCronJobs()].filter(([each, job]) =>
      name ? each === name : job.cronTime.source.valueOf() === cron.cronTime.valueOf(),
    );
    return jobs.length > 0 && jobs.every(([, job]) => job.isActive ?? job.running);
  });
}

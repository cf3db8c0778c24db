import { checkName, type Duration, toFlag, toTimeLimit } from '../../core/arguments.js';
import { InvalidArgumentError } from '../../core/errors.js';
import type { TickSettings } from '../../primitives/ticks/ticks.js';
import { type ClientBinding, bindingOf } from '../client-binding.js';
import { type ClientOptions, type GuardDecorator, guardMethod, requireParentheses } from '../guard-method.js';
import {
  compileSingleKey,
  defaultKey,
  type Invocation,
  isOptions,
  type Key,
  type MethodSite,
} from '../method-key.js';
import { timetableOf } from '../schedule/schedule.js';
import { ScheduledJob } from '../schedule/scheduled-job.js';
import { FIND_JOB, type JobFinder, type NamedJob, TICK_METHODS } from '../schedule/start-jobs.js';
import { bindingToken } from '../tokens.js';

export interface OncePerTickOptions extends ClientOptions {
  /** Start a tick while an earlier one is still running. Default: false. */
  overlap?: boolean;
  /** Run a tick again if its process dies during it. Default: false. */
  rerun?: boolean;
  /** A tick that has waited longer for a slow run is skipped. Default: 60 s, or twice `lockWatchdogTimeout`. */
  waitTime?: Duration;
}

type JobDecorator = GuardDecorator<[], PromiseLike<unknown>>;

const OPTIONS = ['overlap', 'rerun', 'waitTime'];

/**
 * Runs each tick of the method's `@Cron` or `@Interval` on exactly one replica. On the others the call
 * resolves to undefined. Default name: `Class.method`. A class that is provided twice needs a name for each
 * instance, such as `'billing:#{this.region}'`.
 */
export function OncePerTick(name?: Key<[]>, options?: OncePerTickOptions): JobDecorator;
export function OncePerTick(options: OncePerTickOptions): JobDecorator;
export function OncePerTick(
  first?: Key<[]> | OncePerTickOptions,
  second: OncePerTickOptions = {},
): JobDecorator {
  requireParentheses('OncePerTick', arguments);
  const [name, options] = isOptions(first) ? [undefined, first] : [first, second];

  return (prototype: object, property: string | symbol, descriptor: PropertyDescriptor) => {
    let findJob: JobFinder | undefined;
    const decorate = guardMethod('OncePerTick', options, OPTIONS, (site) => {
      const settings = toSettings(options);
      const nameOf = compileName(name, site);
      const jobs = new WeakMap<object, Promise<NamedJob>>();
      const open = async (instance: object, binding: ClientBinding): Promise<NamedJob> => {
        // The outermost wrapper has the schedule, whichever decorator came first.
        const method = Reflect.get(instance, property) as object;
        const timetable = await timetableOf(method, site.title);
        const jobName = nameOf({ binding, instance, args: [], signal: undefined });
        const job = new ScheduledJob(timetable, binding.client.getTicks(jobName, settings));
        return { client: options.client, name: jobName, job };
      };
      findJob = (instance) => {
        const binding = bindingOf(instance, bindingToken(options.client), options.client, site.title);
        if (!jobs.has(instance)) jobs.set(instance, open(instance, binding));
        return jobs.get(instance)!;
      };
      return async ({ instance }, proceed) => {
        const time = Date.now();
        return (await findJob!(instance)).job.call(time, proceed);
      };
    });
    decorate(prototype, property, descriptor);
    Reflect.defineMetadata(FIND_JOB, findJob, descriptor.value as object);
    const others = (Reflect.getMetadata(TICK_METHODS, prototype) ?? []) as unknown[];
    Reflect.defineMetadata(TICK_METHODS, [...new Set([...others, property])], prototype);
  };
}

function compileName(name: Key<[]> | undefined, site: MethodSite): (invocation: Invocation) => string {
  if (name !== undefined && typeof name !== 'function' && !checkName(name).includes('#{')) return () => name;
  const key = name === undefined ? defaultKey(site) : compileSingleKey(name, site);
  return (invocation) => checkName(key.name(invocation));
}

function toSettings({ overlap = false, rerun = false, waitTime }: OncePerTickOptions): TickSettings {
  const settings = {
    overlap: toFlag(overlap, 'overlap'),
    rerun: toFlag(rerun, 'rerun'),
    waitTime: waitTime === undefined ? undefined : toTimeLimit(waitTime, 'waitTime'),
  };
  if (settings.overlap && waitTime !== undefined)
    throw new InvalidArgumentError('With overlap no tick waits, so leave out waitTime.');
  return settings;
}

// What a chaos worker runs. Its own client leads to the database; the one under test is made here.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { RedissonClient } from 'nestjs-redisson';
import { HOST } from '../support/nodes.js';
import type { JobContext } from '../support/spawn.js';
import type { ClientOptions } from '../support/topologies/topology.js';
import { clock, Recorder } from './history.js';
import { Random } from './random.js';
import { workloads } from './workloads/index.js';
import { skipConfirmations } from './workloads/unsafe-near.js';
import { serveEvicted } from './workloads/unsafe-stale.js';
import { type Context, LEASE } from './workloads/workload.js';

export interface Assignment {
  name: string;
  folder: string;
  seed: string;
  unsafe: boolean;
  options: ClientOptions;
  evictingUrl: string;
}

const EXPECTED = ['LOCK_NOT_ACQUIRED', 'LIMIT_EXCEEDED', 'LOCK_LOST', 'REDIS_UNAVAILABLE', 'TimeoutError'];

const lastSuccess = new Map<string, number>();
let proxyPorts: Record<string, number> = {};

/** Sets the proxy for each server's port. */
export function route(_: JobContext, ports: Record<string, number>): void {
  proxyPorts = ports;
}

export function succeededSince(_: JobContext, time: number): string[] {
  return [...lastSuccess].filter(([, at]) => at >= time).map(([workload]) => workload);
}

/** In an app with a database, each lock also keeps a history, which adds a key to its scripts. */
async function keepHistory(): Promise<void> {
  const url = new URL('transactions/snapshots.js', import.meta.resolve('nestjs-redisson'));
  (await import(url.href)).snapshots.arePossible = true;
}

/** Runs every workload until the signal `stop`, and closes the client at the signal `close`. */
export async function work({ client: own, emit, signalled }: JobContext, assignment: Assignment) {
  const { name, folder, seed, unsafe, options, evictingUrl } = assignment;
  if (unsafe) await Promise.all([skipConfirmations(), serveEvicted()]);
  if (/^worker-[12]\b/.test(name)) await keepHistory();
  const usual = {
    lockWatchdogTimeout: LEASE,
    crashTimeout: options.crashTimeout,
    commandTimeout: 1500,
    logger: { warn: () => {}, error: (line: string) => emit('log', line) },
  };
  const client = new RedissonClient({ ...throughProxies(options), ...usual });
  const evicting = new RedissonClient({ url: evictingUrl, ...usual });
  const shared = {
    client,
    evicting,
    database: own.redis as Redis,
    history: new Recorder(folder, name),
    unsafe,
  };
  let stopped = false;
  void signalled('stop').then(() => (stopped = true));

  const running = Object.entries(workloads).flatMap(([workload, { loops, rest }]) =>
    Array.from({ length: loops }, async (_, loop) => {
      const random = new Random(`${seed} ${name} ${workload} ${loop}`);
      while (!stopped) {
        await takeStep(workload, { ...shared, random });
        await sleep(random.between(0, rest));
      }
    }),
  );
  await Promise.all(running);
  emit('stopped');
  await signalled('close');
  await Promise.all([client.close(), evicting.close()]);
}

async function takeStep(workload: string, context: Context): Promise<void> {
  let outcome: string;
  try {
    outcome = (await workloads[workload]!.step(context)) ? 'ok' : 'refused';
  } catch (error) {
    const { code, name, stack } = error as NodeJS.ErrnoException;
    outcome = typeof code === 'string' ? code : name;
    if (!EXPECTED.includes(outcome)) context.history.record('surprise', { message: `${workload}: ${stack}` });
  }
  const at = clock();
  context.history.record('step', { workload, outcome, at });
  if (outcome === 'ok') lastSuccess.set(workload, at);
}

function throughProxies({ cluster, redis, url }: ClientOptions): ClientOptions {
  const natMap = (address: string) => {
    const port = proxyPorts[address.split(':').at(-1)!];
    return port === undefined ? null : { host: HOST, port };
  };
  if (url !== undefined) return { redis: natMap(url)! };
  if (redis !== undefined) return { redis: { ...redis, natMap } };
  const nodes = Object.values(proxyPorts).map((port) => ({ host: HOST, port }));
  return { cluster: { nodes, options: { ...cluster!.options, natMap } } };
}

// The program behind spawn.ts: one client, and a module of jobs that the parent runs by name.
import type * as Library from 'nestjs-redisson';
import { type Deferred, deferred } from './until.js';

/** The first argument of every job. */
export interface JobContext {
  client: Library.RedissonClient;
  /** The package that made the client: what the jobs' module exports as `library`, or else the current one. */
  library: typeof Library;
  /** Sends an event to the parent. */
  emit: (event: string, value?: unknown) => void;
  /** Resolves when the parent has called `worker.signal(name)`, before or after this call. */
  signalled: (name: string) => Promise<void>;
}

export type ToWorker = { id: number; job: string; args: unknown[] } | { signal: string } | { close: true };

export type FromWorker =
  | { event: string; value: unknown }
  | { id: number; result: unknown }
  | { id: number; error: { name: string; message: string; code?: string; stack?: string } };

const [jobsUrl, options] = process.argv.slice(2) as [string, string];
const jobs = await import(jobsUrl);
const library: typeof Library = jobs.library ?? (await import('nestjs-redisson'));
const signals = new Map<string, Deferred<void>>();

const send = (message: FromWorker) => process.connected && process.send!(message);
const emit = (event: string, value?: unknown) => void send({ event, value });
const log = (line: string) => emit('log', line);
const client = new library.RedissonClient({ ...JSON.parse(options), logger: { warn: log, error: log } });

function signal(name: string): Deferred<void> {
  if (!signals.has(name)) signals.set(name, deferred());
  return signals.get(name)!;
}

async function run(id: number, job: string, args: unknown[]): Promise<void> {
  try {
    if (!jobs[job]) throw new Error(`${jobsUrl} exports no job named ${job}`);
    send({
      id,
      result: await jobs[job]({ client, library, emit, signalled: (name) => signal(name).promise }, ...args),
    });
  } catch (error) {
    const { name, message, code, stack, detail } = error as NodeJS.ErrnoException & { detail?: string };
    send({ id, error: { name, message, code, stack, detail } });
  }
}

const orphaned = () => process.exit(1);

async function close(): Promise<void> {
  await client.close();
  // No process.exit(): a closed client must let the process end by itself.
  process.off('disconnect', orphaned).disconnect();
}

process.on('disconnect', orphaned);
process.on('message', (message: ToWorker) => {
  if ('signal' in message) signal(message.signal).resolve();
  else if ('close' in message) void close();
  else void run(message.id, message.job, message.args);
});
await client.connect();
emit('ready');

import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { Redis } from 'ioredis';
import { until } from '../support/until.js';

/** Starts a call, and resolves once it has been refused and waits. The outcome is wrapped so as not to be awaited. */
export async function waiting<T>(name: string, start: () => Promise<T>): Promise<{ outcome: Promise<T> }> {
  let waits = false;
  const listener = (event: unknown) => {
    waits ||= (event as { name: string }).name.includes(name);
  };
  subscribe('nestjs-redisson:wait', listener);
  const outcome = start();
  // A test that fails before it awaits the outcome should report that failure alone.
  outcome.catch(() => {});
  try {
    await until(() => waits, { what: `a caller to wait for ${name}` });
  } finally {
    unsubscribe('nestjs-redisson:wait', listener);
  }
  return { outcome };
}

/** Resolves to the channels with the name in them, once someone listens to one. */
export function subscribed(
  admin: Redis,
  name: string,
  lists = ['CHANNELS', 'SHARDCHANNELS'],
): Promise<string[]> {
  return until(
    async () => {
      // Redis 6.2 has no sharded channels to list.
      const listed = await Promise.all(lists.map((list) => admin.call('PUBSUB', list).catch(() => [])));
      const channels = (listed.flat() as string[]).filter((channel) => channel.includes(name));
      return channels.length > 0 && channels;
    },
    { what: `a subscription for ${name}` },
  );
}

export async function timed<T>(work: () => Promise<T>): Promise<{ result: T; took: number }> {
  const start = performance.now();
  const result = await work();
  return { result, took: performance.now() - start };
}

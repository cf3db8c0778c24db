import type { JobContext } from '../support/spawn.js';

/** Delivers each event three times at once, and emits `ran` for each run. */
export function deliver({ client, emit }: JobContext, events: number[]) {
  const once = client.getOnce('hooks', { ttl: '1h' });
  const handle = (id: number) =>
    once.run(id, async () => {
      emit('ran', id);
      await client.ping();
      return `${id} by ${process.pid}`;
    });
  return Promise.all([...events, ...events, ...events].map(handle));
}

export function hang({ client, emit }: JobContext, id: number) {
  return client.getOnce('hooks', { ttl: '1h' }).run(id, () => new Promise(() => emit('ran', id)));
}

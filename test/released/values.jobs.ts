// Values that do not survive the trip to the parent, so each job answers with a description.
import { inspect } from 'node:util';
import type { JobContext } from '../support/spawn.js';

class Line {
  at = new Date(0);
}
class Order {
  lines = [new Line()];
}

const VALUES = { json: () => ({ id: 1 }), date: () => ({ at: new Date(0) }), entity: () => new Order() };

export interface Setup {
  name: string;
  value: keyof typeof VALUES;
  option?: 'type' | 'richCodec';
}

function optionsOf({ library }: JobContext, { option }: Setup) {
  return {
    ttl: '1h',
    ...(option && { type: { type: [Order, Line] }, richCodec: { codec: library.richCodec } }[option]),
  };
}

async function describe(setup: Setup, call: (work: () => unknown) => Promise<unknown>) {
  let ran = false;
  const value = await call(() => {
    ran = true;
    return VALUES[setup.value]();
  });
  return { ran, value: inspect(value, { breakLength: Infinity, depth: 5, compact: true }) };
}

export const cacheValue = (context: JobContext, setup: Setup) =>
  describe(setup, (load) =>
    context.client.getCache(setup.name, optionsOf(context, setup)).getOrLoad('key', load),
  );

export const recordValue = (context: JobContext, setup: Setup) =>
  describe(setup, (work) => context.client.getOnce(setup.name, optionsOf(context, setup)).run('key', work));

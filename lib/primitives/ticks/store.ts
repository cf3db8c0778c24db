import type { Keys } from '../../core/keys.js';
import { script } from '../../core/redis/script.js';
import { CLOCK, EXTEND } from '../../core/redis/shared.lua.js';
import type { Transport } from '../../core/redis/transport.js';

/** A run that is started this often and never ends is taken for the cause of the crashes. */
export const MAX_STARTS = 3;
/** Ticks that find this many waiting are skipped. */
const MAX_BACKLOG = 1000;

export const TAKEN = 0;
export const CLAIMED = 1;
export const GIVEN_UP = -1;

/**
 * The ticks of one job, each named by its scheduled time. A tick becomes due when the first replica
 * announces it. `life` is how long that is remembered. Every method may be repeated.
 */
export interface TickStore {
  /** The time that the job's first replica gave here, on its own clock. */
  join(time: number, life: number): Promise<number>;
  /** Resolves to all the ticks that are due, oldest first. */
  announce(ticks: number[], life: number): Promise<number[]>;
  /** With `rerun` the tick stays due, so call this only under a lock that its last runner held too. */
  claim(tick: number, id: string, rerun: boolean, life: number): Promise<number>;
  /** Ends the tick, and skips those that have been due for longer than `patience`. Resolves to their number. */
  finish(tick: number, patience: number): Promise<number>;
}

// Two sorted sets. `seen` has each tick and each claim, scored by when it may be forgotten, and `since`,
// scored by minus that time. `due` has the ticks still to run, scored by when they were announced.

const join = script<number, [seen: string], [time: number, life: number]>({
  name: 'ticks.join',
  durable: true,
  keys: ['seen'],
  args: ['time', 'life'],
  uses: [EXTEND],
  body: `
  redis.call('ZADD', seen, 'NX', '-' .. time, 'since')
  extend(seen, life)
  return -redis.call('ZSCORE', seen, 'since')`,
});

const announce = script<string[], [seen: string, due: string], [ticks: string, life: number]>({
  name: 'ticks.announce',
  keys: ['seen', 'due'],
  args: ['ticks', 'life'],
  uses: [CLOCK, EXTEND],
  needsReplicas: (due) => due.length > 0,
  body: `
  local room = ${MAX_BACKLOG} - redis.call('ZCARD', due)
  for tick in string.gmatch(ticks, '%d+') do
    redis.call('ZADD', seen, 'NX', '-' .. tick, 'since')
    if redis.call('ZADD', seen, 'NX', now_ms() + life, tick) == 1 and room > 0 then
      room = room - redis.call('ZADD', due, now_ms(), tick)
    end
  end
  extend(seen, life)
  extend(due, life)
  redis.call('ZREMRANGEBYSCORE', seen, 0, now_ms())
  return redis.call('ZRANGE', due, 0, -1)`,
});

const claim = script<
  number,
  [seen: string, due: string],
  [tick: number, id: string, rerun: 0 | 1, life: number]
>({
  name: 'ticks.claim',
  keys: ['seen', 'due'],
  args: ['tick', 'id', 'rerun', 'life'],
  uses: [CLOCK, EXTEND],
  needsReplicas: (reply) => reply === CLAIMED,
  body: `
  local is_repeat = redis.call('ZSCORE', seen, id)
  if not redis.call('ZSCORE', due, tick) then
    return is_repeat and rerun == '0' and ${CLAIMED} or ${TAKEN}
  elseif is_repeat then
    return ${CLAIMED}
  end
  redis.call('ZADD', seen, now_ms() + life, id)
  extend(seen, life)
  if rerun == '0' then
    redis.call('ZREM', due, tick)
    return ${CLAIMED}
  end
  for start = 1, ${MAX_STARTS} do
    if redis.call('ZADD', seen, now_ms() + life, tick .. '#' .. start) == 1 then
      return ${CLAIMED}
    end
  end
  redis.call('ZREM', due, tick)
  return ${GIVEN_UP}`,
});

const finish = script<number, [due: string], [tick: number, patience: number]>({
  name: 'ticks.finish',
  keys: ['due'],
  args: ['tick', 'patience'],
  uses: [CLOCK],
  needsReplicas: () => true,
  batchSize: 1,
  body: `
  local others = redis.call('ZCARD', due) - redis.call('ZREM', due, tick)
  return others > 0 and redis.call('ZREMRANGEBYSCORE', due, '-inf', now_ms() - patience) or 0`,
});

export function redisTicks(transport: Transport, keys: Keys, name: string): TickStore {
  const seen = keys.own('ticks', keys.main(name));
  const due = keys.own('ticks-due', keys.main(name));
  return {
    join: (time, life) => transport.run(join, [seen], [time, life]),
    announce: async (ticks, life) =>
      (await transport.run(announce, [seen, due], [ticks.join(' '), life])).map(Number),
    claim: (tick, id, rerun, life) => transport.run(claim, [seen, due], [tick, id, rerun ? 1 : 0, life]),
    finish: (tick, patience) =>
      transport.run(finish, [due], [tick, Math.min(patience, Number.MAX_SAFE_INTEGER)]),
  };
}

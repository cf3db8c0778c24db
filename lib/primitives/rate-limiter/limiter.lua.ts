import type { Argument, Operation } from '../../core/redis/operation.js';
import { script } from '../../core/redis/script.js';
import { CLOCK, EXTEND } from '../../core/redis/shared.lua.js';
import { GCRA, SLIDING_WINDOW } from './algorithms.lua.js';
import type { TakeAllReply, TakeReply } from './store.js';

/** `<rate> <per in ms> <burst>`. A burst of 0 means a sliding window. */
export type Rule = string;

const asTable = (name: string, algorithm: string): string => `
local ${name}
do${algorithm}
${name} = { load = load, wait_for = wait_for, save = save, stamp = stamp, refund = refund }
end`;

const LIMITER = `${CLOCK}${EXTEND}${asTable('window', SLIDING_WINDOW)}${asTable('gcra', GCRA)}
local function load_by(key, rule)
  local rate, per, burst = string.match(rule, '^(%d+) (%d+) (%d+)$')
  local algorithm = burst == '0' and window or gcra
  local state = algorithm.load(key, tonumber(rate), per * 1000, tonumber(burst))
  state.algorithm, state.rule = algorithm, rule
  return state
end

local function wait_ms(state, permits)
  return math.ceil(state.algorithm.wait_for(state, permits) / 1000)
end`;

/** A batch reads and writes each limiter once, however many of its requests are for it. */
const STATES = `
local states = {}

local function save(state)
  if state and state.taken > 0 then
    state.algorithm.save(state)
  end
end

local function state_of(key, rule)
  if not states[key] or states[key].rule ~= rule then
    save(states[key])
    states[key] = load_by(key, rule)
  end
  return states[key]
end

local function left(state)
  return math.max(0, state.free - state.taken)
end

-- 0 if the permits are there.
local function delay(state, permits)
  return permits <= left(state) and 0 or math.max(1, wait_ms(state, permits))
end`;

const SAVE_STATES = `
for _, state in pairs(states) do
  save(state)
end`;

export const take = script<TakeReply, [key: string], [rule: Rule, permits: number]>({
  name: 'limiter.acquire',
  keys: ['key'],
  args: ['rule', 'permits'],
  uses: [LIMITER, STATES],
  deduplicated: true,
  body: `
  local state = state_of(key, rule)
  local wait = delay(state, tonumber(permits))
  if wait > 0 then
    return { wait, left(state) }
  end
  state.taken = state.taken + permits
  return left(state)`,
  finish: SAVE_STATES,
});

const takeAllByCount: Operation<TakeAllReply, string[], Argument[]>[] = [];

/** Takes that many keys, and a rule and permits for each. */
export function takeAll(count: number): Operation<TakeAllReply, string[], Argument[]> {
  const each = <T>(make: (n: number) => T): T[] => Array.from({ length: count }, (_, n) => make(n));
  return (takeAllByCount[count] ??= script<TakeAllReply, string[], Argument[]>({
    name: 'limiters.acquire',
    keys: each((n) => `key${n}`),
    args: each((n) => [`rule${n}`, `permits${n}`]).flat(),
    uses: [LIMITER, STATES],
    deduplicated: true,
    body: `
  local charges = { ${each((n) => `{ state = state_of(key${n}, rule${n}), permits = tonumber(permits${n}) }`).join(', ')} }
  local wait = 0
  for _, charge in ipairs(charges) do
    wait = math.max(wait, delay(charge.state, charge.permits))
  end
  local reply = { wait }
  for i, charge in ipairs(charges) do
    if wait == 0 then
      charge.state.taken = charge.state.taken + charge.permits
    end
    reply[i + 1] = { left(charge.state), charge.state.algorithm.stamp(charge.state) }
  end
  return reply`,
    finish: SAVE_STATES,
  }));
}

export const refund = script<number, [key: string], [rule: Rule, permits: number, stamp: number]>({
  name: 'limiter.refund',
  keys: ['key'],
  args: ['rule', 'permits', 'stamp'],
  uses: [LIMITER],
  deduplicated: true,
  // One refund may delete the key that the next would read.
  batchSize: 1,
  body: `
  local state = load_by(key, rule)
  state.algorithm.refund(state, tonumber(permits), tonumber(stamp))
  return 1`,
});

/** A repeat must not forget what was taken after the first run. */
export const reset = script<number, [key: string], []>({
  name: 'limiter.reset',
  keys: ['key'],
  args: [],
  deduplicated: true,
  batchSize: 1,
  body: `
  return redis.call('DEL', key)`,
});

/**
 * `callers` lists `<permits>:<ms of patience>`. Replies for each with 0 if it can be served in
 * time, behind `ahead` permits and the callers before it who can, or else with its wait in ms.
 */
export const forecast = script<number[], [key: string], [rule: Rule, ahead: number, callers: string]>({
  name: 'limiter.forecast',
  keys: ['key'],
  args: ['rule', 'ahead', 'callers'],
  uses: [LIMITER],
  batchSize: 1,
  body: `
  local state, waits = load_by(key, rule), {}
  for permits, patience in string.gmatch(callers, '(%d+):(%d+)') do
    local wait = wait_ms(state, ahead + permits)
    if wait <= tonumber(patience) then
      ahead, wait = ahead + permits, 0
    end
    waits[#waits + 1] = wait
  end
  return waits`,
});

export const count = script<number, [key: string], [rule: Rule]>({
  name: 'limiter.count',
  keys: ['key'],
  args: ['rule'],
  uses: [LIMITER],
  body: `
  return math.max(0, load_by(key, rule).free)`,
});

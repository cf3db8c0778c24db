import { Script } from '../../core/redis/script.js';
import { GCRA, SLIDING_WINDOW } from './algorithms.lua.js';

/** `<rate> <per in ms> <burst>`. */
export type Rule = string;

export interface LimiterScripts {
  /** Replies with the permits left, or with minus the milliseconds to wait. */
  readonly take: Script<number, [key: string], [rule: Rule, permits: number]>;
  /**
   * `callers` lists `<permits>:<ms of patience>`. Replies for each with 0 if it can be served in
   * time, behind `ahead` permits and the callers before it who can, or else with its wait in ms.
   */
  readonly forecast: Script<number[], [key: string], [rule: Rule, ahead: number, callers: string]>;
  readonly count: Script<number, [key: string], [rule: Rule]>;
}

const LOAD_BY_RULE = `
local function load_by(key, rule)
  local rate, per, burst = string.match(rule, '^(%d+) (%d+) (%d+)$')
  return load(key, tonumber(rate), per * 1000, tonumber(burst))
end`;

/** A batch reads and writes each limiter once, however many of its requests are for it. */
const STATES = `
local states = {}
local function state_of(key, rule)
  local state = states[key]
  if not state or state.rule ~= rule then
    if state and state.taken > 0 then
      save(state)
    end
    state = load_by(key, rule)
    state.rule = rule
    states[key] = state
  end
  return state
end`;

function define(name: string, algorithm: string): LimiterScripts {
  const uses = [algorithm, LOAD_BY_RULE];
  return {
    take: new Script({
      name: `${name}.acquire`,
      keys: ['key'],
      args: ['rule', 'permits'],
      uses: [...uses, STATES],
      once: true,
      body: `
  local state, wanted = state_of(key, rule), tonumber(permits)
  if state.taken + wanted > state.free then
    return -math.max(1, math.ceil(wait_for(state, wanted) / 1000))
  end
  state.taken = state.taken + wanted
  return state.free - state.taken`,
      finish: `
for _, state in pairs(states) do
  if state.taken > 0 then
    save(state)
  end
end`,
    }),
    forecast: new Script({
      name: `${name}.forecast`,
      keys: ['key'],
      args: ['rule', 'ahead', 'callers'],
      uses,
      batchSize: 1,
      body: `
  local state, waits = load_by(key, rule), {}
  for permits, patience in string.gmatch(callers, '(%d+):(%d+)') do
    local wait = math.ceil(wait_for(state, ahead + permits) / 1000)
    if wait <= tonumber(patience) then
      ahead, wait = ahead + permits, 0
    end
    waits[#waits + 1] = wait
  end
  return waits`,
    }),
    count: new Script({
      name: `${name}.count`,
      keys: ['key'],
      args: ['rule'],
      uses,
      body: `
  return math.max(0, load_by(key, rule).free)`,
    }),
  };
}

export const slidingWindow = define('window', SLIDING_WINDOW);
export const gcra = define('gcra', GCRA);

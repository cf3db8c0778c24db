const REQUESTS = ['call', 'buy', 'deliver', 'submit', 'answer', 'return', 'reject'] as const;
const DATABASE = ['load', 'write', 'refuse', 'fail', 'count', 'take', 'order', 'begin', 'commit'] as const;
const CACHE = ['hit', 'miss', 'store', 'discard', 'hide', 'delete', 'expire', 'stale', 'cache-wait'] as const;
const LOCKS = ['wait', 'acquire', 'release', 'lost'] as const;
const MISHAPS = ['stall', 'wake', 'killed', 'silence', 'outage'] as const;

/** The page has the words for each, in public/steps.js. */
export const STEP_KINDS = [...REQUESTS, ...DATABASE, ...CACHE, ...LOCKS, ...MISHAPS] as const;
export type StepKind = (typeof STEP_KINDS)[number];

/** The note of a step whose cache is the memory of the actor's process. */
export const IN_MEMORY = 'in memory';

/** In the note of an `answer`. */
export const [REFUSED, REPLAYED] = ['409: still running', 'replayed'];

export interface Detail {
  price?: number;
  /** What sets it apart from other steps of its kind: the mode of a lock, the reason for a wait, a count. */
  note?: string;
}

export interface Step extends Detail {
  kind: StepKind;
  /** Milliseconds on the machine's monotonic clock, which the replicas share. */
  at: number;
  /** How many of the actor's calls took this step. */
  times: number;
}

export function stepNow(kind: StepKind, detail: Detail = {}): Step {
  return { kind, ...detail, at: Number(process.hrtime.bigint()) / 1e6, times: 1 };
}

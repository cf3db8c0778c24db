import type { History } from './history.js';
import { availability } from './rules/availability.js';
import { freshReads } from './rules/cache.js';
import { leaks, progress, surprises } from './rules/ending.js';
import { capacity, fencedWrites, tokens } from './rules/holds.js';
import { latch } from './rules/latch.js';
import { once, ticks } from './rules/once.js';
import { rate } from './rules/rate.js';
import type { Finding, Rule } from './rules/rule.js';

export type Verdict = (Finding & { rule: string })[];

export function check(history: History, workloads: string[]): Verdict {
  const rules: Record<string, Rule> = {
    capacity,
    tokens,
    fencedWrites,
    rate,
    latch,
    once,
    ticks,
    freshReads,
    availability,
    leaks,
    surprises,
    progress: () => progress(history, workloads),
  };
  return Object.entries(rules).flatMap(([rule, apply]) =>
    [...apply(history)].map((finding) => ({ rule, ...finding })),
  );
}

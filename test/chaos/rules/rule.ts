import type { History, Span } from '../history.js';

/** `excused` names the documented limit of Redis replication that allows it. Without one it is a violation. */
export interface Finding {
  message: string;
  evidence?: unknown;
  excused?: string;
}

export type Rule = (history: History) => Iterable<Finding>;

/** Whether something that replicas do not confirm, done in this span, may have gone with the old master. */
export function mayBeLost({ failover = [] }: History, span: Span): boolean {
  return failover.some((window) => overlap(window, span));
}

/** Whether a replaced master may have answered a request made in this span. */
export function duringSplit({ failover = [] }: History, span: Span): boolean {
  return failover.some((window) => window.split && overlap(window, span));
}

function overlap(a: Span, b: Span): boolean {
  return a.from <= b.until && b.from <= a.until;
}

export function groupBy<T>(items: T[] = [], keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)!.push(item);
  }
  return groups;
}

export const byName = <T extends { name: string }>(items?: T[]) => groupBy(items, ({ name }) => name);
export const byStart = <T extends { from: number }>(items: T[]) => items.toSorted((a, b) => a.from - b.from);

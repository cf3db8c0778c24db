import type { Verdict } from './checker.js';
import type { History } from './history.js';
import { groupBy } from './rules/rule.js';

const SHOWN_PER_RULE = 3;

function tally(names: string[]): string {
  const counts = [...groupBy(names, String)].map(([name, { length }]) => `${name} ${length}`);
  return counts.sort().join(', ') || 'none';
}

export function report({ step = [] }: History, faults: string[], verdict: Verdict): string {
  const violations = verdict.filter(({ excused }) => excused === undefined);
  const succeeded = step.filter(({ outcome }) => outcome === 'ok').length;
  return [
    `Operations: ${step.length}, of which ${succeeded} succeeded`,
    ...[...groupBy(step, ({ workload }) => workload)]
      .map(([workload, steps]) => `  ${workload.padEnd(18)} ${tally(steps.map(({ outcome }) => outcome))}`)
      .sort(),
    `Faults: ${faults.length} (${tally(faults)})`,
    `Allowed by asynchronous replication: ${tally(verdict.flatMap(({ excused }) => excused ?? []))}`,
    `Violations: ${tally(violations.map(({ rule }) => rule))}`,
    // Up to its colon, a message names the cache and not the key.
    ...[
      ...groupBy(violations, ({ rule, message }) =>
        message.includes(':') ? message.split(':')[0]! : rule,
      ).values(),
    ]
      .flatMap((findings) => findings.slice(0, SHOWN_PER_RULE))
      .map(({ rule, message, evidence }) => `  ${rule}: ${message} ${JSON.stringify(evidence) ?? ''}`),
  ].join('\n');
}

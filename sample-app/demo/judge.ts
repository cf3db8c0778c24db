import type { Lane } from './stage.js';

export interface Judgement {
  /** `healed`: the cache served an old price after the last write, and is right again. */
  verdict: 'consistent' | 'healed' | 'stale';
  /** For `healed`: from the write until a reader got its price. */
  wrongForMs?: number;
  databaseLoads: number;
}

/** Judges by what happened alone: it is not told which pattern ran. */
export function judge(lanes: Lane[], databasePrice: number, cachedPrice: number | null): Judgement {
  const steps = lanes.flatMap((lane) => lane.steps).sort((a, b) => a.at - b.at);
  const databaseLoads = steps
    .filter(({ kind }) => kind === 'load')
    .reduce((sum, { times }) => sum + times, 0);
  if (cachedPrice !== null && cachedPrice !== databasePrice) return { verdict: 'stale', databaseLoads };

  const writtenAt = steps.findLast(({ kind }) => kind === 'write')?.at ?? Infinity;
  const servedOldPrice = lanes.some(({ steps }) =>
    steps.some(
      ({ kind, at }, i) => kind === 'hit' && at > writtenAt && answerAfter(steps, i) !== databasePrice,
    ),
  );
  if (!servedOldPrice) return { verdict: 'consistent', databaseLoads };

  const healedAt = steps.findLast(({ kind }) => kind === 'return')!.at;
  return { verdict: 'healed', wrongForMs: Math.round(healedAt - writtenAt), databaseLoads };
}

function answerAfter(steps: Lane['steps'], index: number): number | undefined {
  return steps.slice(index).find(({ kind }) => kind === 'return')?.price;
}

import type { Step, StepKind } from '../actors/step.js';
import type { Lane } from './stage.js';

/** What a run left behind. A judge goes by this alone: it is not told which pattern ran. */
export interface Facts {
  lanes: Lane[];
  databasePrice: number;
  cachedPrice: number | null;
  databaseLoads: number;
  /** At the start. */
  stock: number;
  orders: number;
  /** How much longer the product's lock stays taken. */
  lockedForMs: number;
}

export interface Judgement {
  /**
   * `healed`: the cache served an old price after the last write, and is right again.
   * `interrupted`: Redis or a replica stopped answering, so the run says nothing about its pattern.
   */
  verdict:
    | 'consistent'
    | 'healed'
    | 'stale'
    | 'oversold'
    | 'overwritten'
    | 'stuck'
    | 'duplicated'
    | 'unavailable'
    | 'interrupted';
  /** For `healed`: from the write until a reader got its price. */
  wrongForMs?: number;
  tone: 'good' | 'warn' | 'bad';
  headline: string;
  summary: string;
  figures: [label: string, value: string][];
  /** The step that settled it, known by its time, and how the sentence that names it goes on. */
  decisive: { at: number; why: string } | undefined;
}

export type Judge = (facts: Facts) => Judgement;

export type Move = Step & { actor: string };

/** The steps of these kinds, of all actors, in order of time. */
export function movesOf(lanes: Lane[], ...kinds: StepKind[]): Move[] {
  return lanes
    .flatMap(({ actor, steps }) => steps.map((step) => ({ ...step, actor })))
    .filter(({ kind }) => kinds.includes(kind))
    .sort((a, b) => a.at - b.at);
}

export function because(step: Step | undefined, why: string): Judgement['decisive'] {
  return step && { at: step.at, why };
}

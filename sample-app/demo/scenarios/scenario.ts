import type { PatternName } from '../actors/patterns.js';
import type { Judge } from './judgement.js';
import type { Schedule } from './schedules.js';

export interface Scenario {
  /** The problem. Its scenarios stand side by side on the page, the wrong way first. */
  group: string;
  title: string;
  /** Marks its button as the wrong way. No judge sees it. */
  wrong?: true;
  story: string;
  pattern: PatternName;
  /** Text of the lines to mark in the pattern's code: a wrong way's fault, or what the right way does instead. */
  marked: string[];
  schedule: Schedule;
  judge: Judge;
  /** Default: 50. */
  stock?: number;
  /** The name of the library's cache that the pattern fills. Default: it uses the plain `ProductCache`. */
  cache?: string;
}

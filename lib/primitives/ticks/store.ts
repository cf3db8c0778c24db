/** A run that is started this often and never ends is taken for the cause of the crashes. */
export const MAX_STARTS = 3;
/** Ticks that find this many waiting are skipped. */
export const MAX_BACKLOG = 1000;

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

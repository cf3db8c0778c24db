import { CLAIMED, TAKEN, type TickStore } from '../primitives/ticks/store.js';

export interface TickState {
  readonly seen: Set<number>;
  /** When each was announced. */
  readonly due: Map<number, number>;
  since?: number;
}

/** Nothing is forgotten here, nothing is repeated, and no process dies. The state is new after a `reset()`. */
export function memoryTicks(state: () => TickState): TickStore {
  return {
    join: async (time) => (state().since ??= time),
    async announce(ticks) {
      const { seen, due } = state();
      for (const tick of ticks) {
        if (!seen.has(tick)) due.set(tick, Date.now());
        seen.add(tick);
      }
      return [...due.keys()];
    },
    async claim(tick, _id, rerun) {
      const { due } = state();
      return (rerun ? due.has(tick) : due.delete(tick)) ? CLAIMED : TAKEN;
    },
    async finish(tick, patience) {
      const { due } = state();
      due.delete(tick);
      const stale = [...due].filter(([, time]) => time <= Date.now() - patience);
      for (const [skipped] of stale) due.delete(skipped);
      return stale.length;
    },
  };
}

import fc from 'fast-check';

/** Runs the same random sequences of steps every time. */
export function checkSequences<Step>(
  step: fc.Arbitrary<Step>,
  run: (steps: Step[]) => Promise<void>,
): Promise<void> {
  const sequences = fc.array(step, { minLength: 1, maxLength: 40, size: 'max' });
  return fc.assert(fc.asyncProperty(sequences, run), { seed: 20_240_611, numRuns: 40 });
}

/** A step: one of the operations, on one of two clients, with a number for it to use. */
export function stepOf<const Operation extends string>(operations: Operation[], min: number, max: number) {
  return fc.record({
    operation: fc.constantFrom(...operations),
    client: fc.constantFrom(0, 1),
    n: fc.integer({ min, max }),
  });
}

/** Removes and returns the item that `n` picks, if there is any. */
export function takeOne<T>(items: T[], n: number): T | undefined {
  return items.splice(n % (items.length || 1), 1)[0];
}

export const HOUR = 3_600_000;

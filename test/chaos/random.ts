import { createHash } from 'node:crypto';

/** The same seed gives the same numbers. */
export class Random {
  private drawn = 0;

  constructor(private readonly seed: string) {}

  between(low: number, high: number): number {
    const digest = createHash('sha1').update(`${this.seed} ${this.drawn++}`).digest();
    return low + (digest.readUInt32BE() / 2 ** 32) * (high - low);
  }

  chance(probability: number): boolean {
    return this.between(0, 1) < probability;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[Math.floor(this.between(0, choices.length))]!;
  }
}

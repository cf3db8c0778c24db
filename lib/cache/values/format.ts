import { quote } from '../../core/errors.js';

/** Turns values into the text that is stored, and back. `decode` should throw on text it cannot read. */
export interface Codec<T> {
  encode(value: T): string;
  decode(text: string): T;
}

/** Names a place in a value by its own key alone, since an index or an outer key may be data. */
export function at(key: string): string {
  return key === '' || /^\d+$/.test(key) ? '' : ` in ${quote(key)}`;
}

/** Counts a value's size while it is walked, so that a huge one is given up before it has been copied. */
export class Budget {
  private spent = 0;

  constructor(private readonly maxBytes: number) {}

  spend(bytes: number): void {
    this.spent += bytes;
    if (this.spent > this.maxBytes)
      throw new Error(`it takes more than ${this.maxBytes} bytes, which is maxValueBytes`);
  }
}

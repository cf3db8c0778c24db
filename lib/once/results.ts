import { isValue, MARKER, paceDecoding, type Values } from '../cache/codec.js';
import { messageOf, quote, ResultUnavailableError } from '../core/errors.js';
import type { Log } from '../core/log.js';

/** Records work whose result could not be stored. */
const NO_RESULT = `${MARKER}ran`;

/** Turns results into records and back. Work that has run is recorded whatever it returned. */
export class Results<T> {
  constructor(
    private readonly name: string,
    private readonly values: Values<T>,
    private readonly log: Log,
  ) {}

  /** The record's text, and what the first caller gets. */
  encode(result: T): { text: string; value: T } {
    const subject = `A result of ${quote(this.name)}`;
    try {
      const { text, value, warning } = this.values.encode(result, subject);
      if (warning) this.warn(`${subject} ${warning}`);
      return { text: text ?? NO_RESULT, value };
    } catch (error) {
      this.warn(messageOf(error));
      return { text: NO_RESULT, value: result };
    }
  }

  /** What a duplicate gets. */
  async decode(text: string, key: string | number): Promise<T> {
    const unavailable = (reason: string, cause?: unknown): Error =>
      new ResultUnavailableError(`The work has already run, but ${reason}`, {
        cause,
        detail: `The work for the key ${quote(String(key))} of ${quote(this.name)} has already run, but ${reason}${cause ? ` Cause: ${messageOf(cause)}.` : ''}`,
      });
    if (!isValue(text))
      throw unavailable(
        'its result could not be stored. Return plain data, such as an id, within maxValueBytes.',
      );
    await paceDecoding(text);
    try {
      return this.values.read(text);
    } catch (cause) {
      throw unavailable(
        'this process cannot read its result. List the classes of the result in `type`, or return plain data.',
        cause,
      );
    }
  }

  private warn(problem: string): void {
    const message = `${problem} The work counts as done, and its duplicates get ResultUnavailableError.`;
    this.log.warnOnce(`once ${problem}`, message);
  }
}

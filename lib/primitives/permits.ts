import { LimitExceededError, quote } from '../core/errors.js';
import { type Call, WAIT_OPTIONS, type WaitOptions } from '../core/waiting/call.js';

export interface PermitOptions extends WaitOptions {
  /** Default: 1. */
  permits?: number;
}

export const PERMIT_OPTIONS = [...WAIT_OPTIONS, 'permits'] as const;

export function noPermits({ subject, waitTime }: Call, retryAfter?: number): LimitExceededError {
  const advice = retryAfter === undefined ? 'Retry later' : `Retry in ${retryAfter} ms`;
  return new LimitExceededError(
    `The limit has too few permits to give within ${waitTime} ms. ${advice}, or raise waitTime.`,
    retryAfter,
    {
      detail: `The limit ${quote(subject.name)} has too few permits to give within ${waitTime} ms. ${advice}, or raise waitTime.`,
    },
  );
}

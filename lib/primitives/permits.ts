import { LimitExceededError, quote } from '../core/errors.js';
import { type Call, WAIT_OPTIONS, type WaitOptions } from '../core/waiting/call.js';

export interface PermitOptions extends WaitOptions {
  /** Default: 1. */
  permits?: number;
}

export const PERMIT_OPTIONS = [...WAIT_OPTIONS, 'permits'] as const;

export function noPermits({ subject, waitTime }: Call, retryAfter?: number): LimitExceededError {
  const advice = retryAfter === undefined ? 'Retry later' : `Retry in ${retryAfter} ms`;
  const fault = `has too few permits to give within ${waitTime} ms. ${advice}, or raise waitTime.`;
  const detail = `The limit ${quote(subject.name)} ${fault}`;
  return new LimitExceededError(`The limit ${fault}`, retryAfter, { detail });
}

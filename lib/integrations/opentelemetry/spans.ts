import { SpanStatusCode, type Tracer } from '@opentelemetry/api';
import type { CallEvent } from '../../core/events.js';
import { attributesOf, type Listeners } from './listeners.js';

/** A lost hold may never be released, so only the latest losses are remembered. */
const MAX_LOSSES = 1000;

/** Each span is made when it ends, and backdated. A hold that is never released leaves nothing open. */
export function spanListeners(tracer: Tracer): Listeners {
  const losses = new Map<number, string>();

  const record = (step: string, event: CallEvent, millis: number, outcome: string, error?: string): void => {
    const end = Date.now();
    const span = tracer.startSpan(`${step} ${event.label ?? event.kind}`, {
      startTime: end - millis,
      attributes: attributesOf(event, outcome),
      // A loss is noticed by a timer, whose context belongs to whichever call started it.
      root: step === 'lost',
    });
    if (error !== undefined) span.setStatus({ code: SpanStatusCode.ERROR, message: error });
    span.end(end);
  };

  return {
    'nestjs-redisson:acquired': (event) => record('acquire', event, event.waited, 'acquired'),
    'nestjs-redisson:refused': (event) => {
      const { waited, reason } = event;
      record(
        'acquire',
        event,
        waited,
        reason,
        reason === 'busy' || reason === 'aborted' ? undefined : reason,
      );
    },
    'nestjs-redisson:lost': (event) => {
      losses.set(event.id, event.reason);
      if (losses.size > MAX_LOSSES) losses.delete(losses.keys().next().value!);
      record('lost', event, 0, 'lost', event.reason);
    },
    'nestjs-redisson:released': (event) => {
      const loss = losses.get(event.id);
      losses.delete(event.id);
      record('hold', event, event.held, loss === undefined ? 'released' : 'lost', loss);
    },
  };
}

import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { type MeterProvider, metrics, trace, type TracerProvider } from '@opentelemetry/api';
import { checkOptions } from '../../core/arguments.js';
import { metricListeners } from './metrics.js';
import { spanListeners } from './spans.js';

export interface InstrumentationOptions {
  /** Default: the global provider. */
  tracerProvider?: TracerProvider;
  /** Default: the global provider, which must be registered by now. */
  meterProvider?: MeterProvider;
}

const SCOPE = 'nestjs-redisson';

/** Turns the events of every client in this process into spans and metrics. Returns a function to stop. */
export function instrumentRedisson(options: InstrumentationOptions = {}): () => void {
  checkOptions(options, ['tracerProvider', 'meterProvider'], 'The argument of instrumentRedisson()');
  const { tracerProvider = trace, meterProvider = metrics } = options;
  const listeners = [
    ...Object.entries(spanListeners(tracerProvider.getTracer(SCOPE))),
    ...Object.entries(metricListeners(meterProvider.getMeter(SCOPE))),
  ] as [channel: string, listener: (event: unknown) => void][];
  for (const [channel, listener] of listeners) subscribe(channel, listener);
  return () => {
    for (const [channel, listener] of listeners) unsubscribe(channel, listener);
  };
}

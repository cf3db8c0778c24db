// The same replica, with OpenTelemetry's instrumentation of the three drivers. It must patch them as they load.
import { createRequire } from 'node:module';
import { context, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { MongoDBInstrumentation } from '@opentelemetry/instrumentation-mongodb';
import { MySQL2Instrumentation } from '@opentelemetry/instrumentation-mysql2';
import { PgInstrumentation } from '@opentelemetry/instrumentation-pg';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import type { JobContext } from '../../support/spawn.js';
import { perform } from './jobs.js';
import type { Step } from './plan.js';

export * from './jobs.js';

const spans = new InMemorySpanExporter();
const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] });
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
for (const Instrumentation of [PgInstrumentation, MySQL2Instrumentation, MongoDBInstrumentation])
  new Instrumentation().setTracerProvider(provider);
for (const driver of ['pg', 'mysql2', 'mysql2/promise', 'mongodb']) createRequire(import.meta.url)(driver);

/** Gives the plan's outcome, and each query with whether its span is under the caller's. */
export async function traced(job: JobContext, step: Step) {
  spans.reset();
  const request = provider.getTracer('test').startSpan('request');
  const outcome = await context
    .with(trace.setSpan(context.active(), request), () => perform(job, step))
    .catch((error: Error) => `${error.constructor.name}: ${error.message}`);
  const queries = spans.getFinishedSpans().flatMap(({ attributes, parentSpanContext }) => {
    const text = attributes['db.query.text'] ?? attributes['db.statement'];
    return text ? [`${String(text)} ${parentSpanContext?.spanId === request.spanContext().spanId}`] : [];
  });
  // Libraries number their savepoints across transactions.
  return { outcome, queries: queries.map((query) => query.replace(/(savepoint) \S+/i, '$1')) };
}

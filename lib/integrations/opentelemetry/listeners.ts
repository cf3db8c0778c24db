import type { Attributes } from '@opentelemetry/api';
import type { CallEvent, ClientEvent, RedissonEvents } from '../../core/events.js';

export type Listeners = { [Name in keyof RedissonEvents]?: (event: RedissonEvents[Name]) => void };

/** Leaves out the lock's name: it may identify a customer, and each one would start a time series of its own. */
export function attributesOf(event: CallEvent, outcome?: string): Attributes {
  const { kind, label } = event;
  return {
    ...clientOf(event),
    'redisson.kind': kind,
    ...(label !== undefined && { 'redisson.label': label }),
    ...(outcome !== undefined && { 'redisson.outcome': outcome }),
  };
}

export function clientOf({ client }: ClientEvent): Attributes {
  return client === undefined ? {} : { 'redisson.client': client };
}

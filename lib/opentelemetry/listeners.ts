import type { Attributes } from '@opentelemetry/api';
import type { CallEvent, RedissonEvents } from '../core/events.js';

export type Listeners = { [Name in keyof RedissonEvents]?: (event: RedissonEvents[Name]) => void };

/** Never the name: it may identify a customer, and each one would start a time series of its own. */
export function attributesOf({ kind, label }: CallEvent, outcome?: string): Attributes {
  return {
    'redisson.kind': kind,
    ...(label !== undefined && { 'redisson.label': label }),
    ...(outcome !== undefined && { 'redisson.outcome': outcome }),
  };
}

import { Injectable, type OnModuleDestroy, type OnModuleInit } from '@nestjs/common';
import type { CacheCallEvent, RedissonEvents } from 'nestjs-redisson';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { type Actor, currentActor, record } from './actor.js';
import { IN_MEMORY } from './step.js';

type Listeners = { [Name in keyof RedissonEvents]?: (event: RedissonEvents[Name]) => void };

const nameEntries = ({ tags }: CacheCallEvent): string => (tags ? 'the tag' : 'the key');

/** The library reports its own steps on diagnostics channels, in the async context of the caller. */
@Injectable()
export class LibraryProbe implements OnModuleInit, OnModuleDestroy {
  /** By the id of the call, because a loss is noticed in no caller's context. */
  private readonly holders = new Map<number, Actor>();

  private readonly listeners: Listeners = {
    'nestjs-redisson:wait': () => record('wait'),
    'nestjs-redisson:acquired': ({ id, kind }) => {
      const actor = currentActor();
      actor?.record('acquire', { note: kind });
      if (actor) this.holders.set(id, actor);
    },
    'nestjs-redisson:released': ({ id }) => this.endHold(id, 'release'),
    'nestjs-redisson:lost': ({ id }) => this.endHold(id, 'lost'),
    'nestjs-redisson:cache-hit': ({ near }) => record('hit', { note: near && IN_MEMORY }),
    'nestjs-redisson:cache-miss': () => record('miss'),
    'nestjs-redisson:cache-wait': () =>
      record('cache-wait', { note: currentActor()?.isWriter ? 'writer' : 'reader' }),
    'nestjs-redisson:cache-store': () => record('store', { price: currentActor()?.price }),
    'nestjs-redisson:cache-discard': () => record('discard', { price: currentActor()?.price }),
    'nestjs-redisson:cache-stale': () => record('stale'),
    'nestjs-redisson:cache-hide': (event) => record('hide', { note: nameEntries(event) }),
    'nestjs-redisson:cache-evict': (event) => record('delete', { note: nameEntries(event) }),
  };

  onModuleInit(): void {
    for (const [channel, listener] of this.subscriptions) subscribe(channel, listener);
  }

  onModuleDestroy(): void {
    for (const [channel, listener] of this.subscriptions) unsubscribe(channel, listener);
  }

  private get subscriptions(): [string, (event: unknown) => void][] {
    return Object.entries(this.listeners as Record<string, (event: unknown) => void>);
  }

  private endHold(id: number, how: 'release' | 'lost'): void {
    this.holders.get(id)?.record(how);
    this.holders.delete(id);
  }
}

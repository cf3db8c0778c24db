import { Body, Controller, NotFoundException, Param, Post, Req } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { RedissonClient } from 'nestjs-redisson';
import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { Actor } from './actor.js';
import { Part, perform } from './part.js';
import { type Pattern, PATTERNS } from './patterns.js';
import type { Step } from './step.js';
import { submit } from './submit.js';

const ABANDONED_AFTER = 20_000;

export interface Started {
  id: string;
  /** So far. */
  steps: Step[];
}

/** Lets a scenario, on either replica, direct the actors of this one. */
@Controller('demo/actors')
export class ActorsController {
  private readonly running = new Map<string, () => Promise<Step[]>>();

  constructor(
    private readonly modules: ModuleRef,
    private readonly redisson: RedissonClient,
  ) {}

  /** Answers if this process is running. */
  @Post('alive')
  alive(): object {
    return {};
  }

  /** Answers if this process also reaches Redis. */
  @Post('ready')
  async ready(): Promise<object> {
    await this.redisson.ping();
    return {};
  }

  @Post()
  async start(@Body({ schema: Part }) part: Part, @Req() { socket }: IncomingMessage): Promise<Started> {
    const { calls = 1, stall, until = [], isDatabaseDown = false } = part;
    const pattern = this.modules.get<Pattern>(PATTERNS[part.pattern]);
    const actor = new Actor(stall === true ? 'after-answer' : stall || undefined, calls > 1, isDatabaseDown);

    const reached = [until].flat().map((kind) => actor.reaches(kind));
    const call = (): Promise<void> =>
      part.method === 'submit'
        ? submit(`http://127.0.0.1:${socket.localPort}/patterns/${part.pattern}`, part.productId, actor)
        : perform(part, pattern, actor);
    const done = actor.run(() => Promise.all(Array.from({ length: calls }, call)));

    const id = randomUUID();
    this.running.set(id, async () => {
      actor.resume();
      await done;
      return actor.steps;
    });
    setTimeout(() => {
      actor.resume();
      void done.catch(() => {}).then(() => this.running.delete(id));
    }, ABANDONED_AFTER).unref();

    await Promise.race([...reached, done]);
    return { id, steps: actor.steps };
  }

  @Post(':id/finish')
  finish(@Param('id') id: string): Promise<Step[]> {
    const finish = this.running.get(id);
    if (!finish) throw new NotFoundException('No such actor');
    return finish();
  }
}

import { Body, Controller, NotFoundException, Param, Post } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { Actor, type Step } from './actor.js';
import { type Pattern, type PatternName, PATTERNS } from './patterns.js';

const ABANDONED_AFTER = 20_000;

const Part = z.strictObject({
  pattern: z.enum(Object.keys(PATTERNS) as PatternName[]),
  productId: z.int().positive(),
  /** Given for a writer, left out for a reader. */
  price: z.int().positive().optional(),
  /** How many calls to make at once. */
  calls: z.int().min(1).max(100).optional(),
  /** Stall once the database has answered, until told to finish. */
  stall: z.boolean().optional(),
  /** Answer at the first step of this kind, and leave the actor running. */
  until: z.enum(['call', 'stall', 'wait', 'miss']).optional(),
});
export type Part = z.infer<typeof Part>;

/** Lets a scenario, on either replica, direct the readers and writers of this one. */
@Controller('demo/actors')
export class ActorsController {
  private readonly running = new Map<string, () => Promise<Step[]>>();

  constructor(private readonly modules: ModuleRef) {}

  @Post()
  async start(@Body({ schema: Part }) part: Part): Promise<{ id: string }> {
    const { productId, price, calls = 1, stall = false, until = 'return' } = part;
    const pattern = this.modules.get<Pattern>(PATTERNS[part.pattern]);
    const actor = new Actor(stall);
    const call = async (): Promise<void> => {
      if (price) actor.record('call', price);
      const product = await (price ? pattern.setPrice(productId, price) : pattern.read(productId));
      actor.record('return', price ? undefined : product.price);
    };

    const reached = actor.reaches(until);
    const done = actor.run(() => Promise.all(Array.from({ length: calls }, call)));

    const id = randomUUID();
    this.running.set(id, async () => {
      actor.resume();
      await done;
      return actor.steps;
    });
    setTimeout(() => {
      actor.resume();
      this.running.delete(id);
    }, ABANDONED_AFTER).unref();

    await Promise.race([reached, done]);
    return { id };
  }

  @Post(':id/finish')
  finish(@Param('id') id: string): Promise<Step[]> {
    const finish = this.running.get(id);
    if (!finish) throw new NotFoundException('No such actor');
    return finish();
  }
}

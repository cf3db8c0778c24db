import { HttpException } from '@nestjs/common';
import { LockLostError, LockNotAcquiredError } from 'nestjs-redisson';
import { z } from 'zod';
import { type Actor, STALL_POINTS } from './actor.js';
import { DatabaseDownError } from './driver-probe.js';
import { type Pattern, type PatternName, PATTERNS } from './patterns.js';
import { type Detail, STEP_KINDS } from './step.js';

/** The other product in a list. */
const CUP = 2;

const Kind = z.enum(STEP_KINDS);

/** What one actor does in a scenario. */
export const Part = z
  .strictObject({
    pattern: z.enum(Object.keys(PATTERNS) as PatternName[]),
    productId: z.int().positive(),
    /** Given for a writer. */
    price: z.int().positive().optional(),
    /** Given for an actor that neither reads nor sets a price. */
    method: z.enum(['list', 'buy', 'onPaid', 'submit']).optional(),
    /** How many calls to make at once. */
    calls: z.int().min(1).max(100).optional(),
    /** Where to stall until told to finish. `true` is once the database has answered. */
    stall: z.union([z.boolean(), z.enum(STALL_POINTS)]).optional(),
    isDatabaseDown: z.boolean().optional(),
    /** Answer at the first step of such a kind, and leave the actor running. */
    until: z.union([Kind, z.array(Kind).max(5)]).optional(),
  })
  .refine(
    ({ pattern, method, price }) => (method ?? (price ? 'setPrice' : 'read')) in PATTERNS[pattern].prototype,
    'This pattern has no such method',
  );
export type Part = z.infer<typeof Part>;

/** Makes one call. A refusal that the pattern means to give is a step, and any other error ends the run. */
export async function perform(part: Part, pattern: Pattern, actor: Actor): Promise<void> {
  try {
    actor.record('return', await call(part, pattern, actor));
  } catch (error) {
    if (error instanceof LockLostError || error instanceof LockNotAcquiredError)
      actor.record('reject', { note: error.name });
    else if (
      error instanceof DatabaseDownError ||
      (error instanceof HttpException && error.getStatus() !== 404)
    )
      actor.record('reject', { note: error.message });
    else throw error;
  }
}

async function call({ productId, price, method }: Part, pattern: Pattern, actor: Actor): Promise<Detail> {
  if (method === 'buy') {
    actor.record('buy');
    return { note: `order ${(await pattern.buy(productId)).id}` };
  }
  if (method === 'onPaid') {
    actor.record('deliver');
    return { note: `order ${(await pattern.onPaid({ id: `paid-${productId}`, productId })).id}` };
  }
  if (method === 'list') return { price: (await pattern.list([productId, CUP]))[0]!.price };
  if (price === undefined) return { price: (await pattern.read(productId)).price };
  actor.record('call', { price });
  await pattern.setPrice(productId, price);
  return {};
}

// An actor that is a browser: it calls a pattern's route over HTTP.
import { HttpException, HttpStatus } from '@nestjs/common';
import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { Order } from '../../shop/order.repository.js';
import type { Actor } from './actor.js';
import { REFUSED, REPLAYED } from './step.js';

const senders = new Map<string, Actor>();

/** Middleware that puts the steps of a request's handler in the lane of the actor that sent it. */
export function runAsSender(request: IncomingMessage, _response: unknown, next: () => void): void {
  const actor = senders.get(String(request.headers['x-actor']));
  if (actor) actor.run(next);
  else next();
}

/** @param url A route of this process. */
export async function submit(url: string, productId: number, actor: Actor): Promise<void> {
  const [id, key] = [randomUUID(), `basket-${productId}`];
  senders.set(id, actor);
  actor.record('submit', { note: key });
  const response = await fetch(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', 'idempotency-key': key, 'x-actor': id },
    body: JSON.stringify({ productId }),
  }).finally(() => senders.delete(id));

  const body = (await response.json()) as Order;
  if (response.status === HttpStatus.CONFLICT) return actor.record('answer', { note: REFUSED });
  if (!response.ok) throw new HttpException(body, response.status);
  const replayed = response.headers.has('idempotent-replayed') ? `, ${REPLAYED}` : '';
  actor.record('answer', { note: `order ${body.id}${replayed}` });
}

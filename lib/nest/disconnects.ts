import type { ServerResponse } from 'node:http';
import { HttpException } from '@nestjs/common';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { runForCaller } from '../core/holds/scope.js';

/** The status that nginx logs for a disconnect. Nest does not log an HttpException, so this adds no noise. */
const CLIENT_CLOSED_REQUEST = 499;

interface Fastify {
  addHook(
    name: 'onRequest',
    hook: (request: unknown, reply: { raw: ServerResponse }, next: () => void) => void,
  ): void;
}

/** Aborts a request's waits when its caller disconnects: in middleware, guards, handlers and resolvers. */
export function endWaitsOnDisconnect(adapter: AbstractHttpAdapter): void {
  // With `skipMiddie`, Fastify takes no middleware.
  if (adapter.getType() === 'fastify' && !('use' in adapter.getInstance<object>()))
    adapter.getInstance<Fastify>().addHook('onRequest', (_, reply, next) => follow(reply.raw, next));
  else adapter.use((_: unknown, response: ServerResponse, next: () => void) => follow(response, next));
}

function follow(response: ServerResponse, next: () => void): void {
  const gone = new AbortController();
  // A response also closes once it has been sent, and tasks that outlive it are meant to.
  const onClose = (): void => {
    if (!response.writableEnded) gone.abort(new HttpException('The caller has gone.', CLIENT_CLOSED_REQUEST));
  };
  if (response.destroyed) onClose();
  else response.once('close', onClose);
  runForCaller(gone.signal, next);
}

import { HOST_METADATA } from '@nestjs/common/constants.js';
import { InvalidArgumentError } from '../../core/errors.js';
import { textOf } from '../key-part.js';
import { type HttpRequest, refusal } from './exchange.js';

const MAX_KEY_LENGTH = 255;
/** A string of RFC 8941, whose parameters mean nothing here. */
const QUOTED = /^"((?:[^"\\]|\\["\\])*)"(?:;[^,]*)?$/;
const CREDENTIALS = ['authorization', 'cookie', 'x-api-key'];

/** The request's Idempotency-Key, quoted or bare. Undefined if it has none. */
export function keyOf({ headers }: HttpRequest): string | undefined {
  const header = headers['idempotency-key']?.toString();
  if (header === undefined) return undefined;
  const key = header.startsWith('"') ? QUOTED.exec(header)?.[1]!.replaceAll(/\\(.)/g, '$1') : header;
  if (!key || key.length > MAX_KEY_LENGTH) throw refusal('IDEMPOTENCY_KEY_INVALID');
  return key;
}

/**
 * Tells apart the tenants and controllers that Nest routes by host, whose users may have equal ids.
 * The Host header itself would not do: a retry may reach the same route by another name.
 */
export function hostOf(controller: object, request: HttpRequest): unknown {
  return [Reflect.getMetadata(HOST_METADATA, controller), request.hosts];
}

/** Whose key it is. The result may hold credentials, so only its hash may leave the process. */
export async function callerOf(
  request: HttpRequest,
  route: string,
  caller?: (request: HttpRequest) => unknown,
): Promise<unknown> {
  const unknown = (reason: string): never => {
    throw new InvalidArgumentError(`@Idempotent on ${route} cannot tell its callers apart: ${reason}.`);
  };
  if (caller) return textOf(await caller(request)) ?? unknown('`caller` must return an id');
  // On Fastify, middleware sees only Node's request.
  const user = (request.user ?? request.raw?.user) as { id?: unknown; sub?: unknown } | undefined;
  const id = textOf(user?.id) ?? textOf(user?.sub);
  if (id !== undefined) return id;
  const credentials = CREDENTIALS.map((name) => request.headers[name]);
  if (user && !credentials.some(Boolean)) unknown('request.user has no `id` or `sub`. Set `caller`');
  return credentials;
}

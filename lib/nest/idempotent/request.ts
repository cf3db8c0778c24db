import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { HOST_METADATA } from '@nestjs/common/constants.js';
import { InvalidArgumentError } from '../../core/errors.js';
import { hashOf, textOf } from '../key-part.js';
import { type HttpRequest, refusal } from './http.js';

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

/** As Nest's file interceptors describe it. */
interface Upload {
  fieldname?: string;
  originalname?: string;
  mimetype?: string;
  buffer?: Buffer;
  path?: string;
}

/** Equal for requests with the same query, body and uploads. Throws `InvalidArgumentError` if it cannot see them all. */
export async function contentOf(request: HttpRequest, query: string): Promise<unknown[]> {
  if (hasUnreadBody(request)) throw new InvalidArgumentError('a body that no parser has read');
  const parameters = new URLSearchParams(query);
  parameters.sort();
  const uploads = [];
  for (const upload of uploadsOf(request))
    uploads.push([upload.fieldname, upload.originalname, upload.mimetype, await digestOf(upload)]);
  return [parameters.toString(), hashOf(request.body), uploads];
}

function hasUnreadBody(request: HttpRequest): boolean {
  const { headers, body, raw = request as unknown as IncomingMessage } = request;
  if (/^multipart\//i.test(headers['content-type'] ?? '') && !raw.readableEnded) return true;
  return body === undefined && (Number(headers['content-length']) > 0 || 'transfer-encoding' in headers);
}

/** `files` is a list, or lists by field. With @fastify/multipart both may be methods instead. */
function uploadsOf({ file, files }: HttpRequest): Upload[] {
  const several: unknown[] = typeof files === 'object' && files !== null ? Object.values(files).flat() : [];
  return [file, ...several].filter((each) => typeof each === 'object' && each !== null);
}

async function digestOf({ buffer, path }: Upload): Promise<string> {
  const hash = createHash('sha256');
  try {
    for await (const chunk of buffer ? [buffer] : createReadStream(path!)) hash.update(chunk as Buffer);
  } catch (cause) {
    throw new InvalidArgumentError('an upload that is neither in memory nor on disk', { cause });
  }
  return hash.digest('base64url');
}

import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { InvalidArgumentError } from '../../core/errors.js';
import { hashOf } from '../key-part.js';
import type { HttpRequest } from './exchange.js';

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

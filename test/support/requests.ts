import { createHash } from 'node:crypto';

/** A command on its way to Redis. */
export interface Request {
  /** In lower case. */
  command: string;
  /** For EVAL and EVALSHA: the name in the script's first line, such as `lock.acquire`. */
  script?: string;
  args: string[];
  bytes: Buffer;
}

/** A script's or command's name, a pattern for that name, or a test of the whole request. */
export type Match = string | RegExp | ((request: Request) => boolean);

export function matches(match: Match, request: Request): boolean {
  if (typeof match === 'function') return match(request);
  const name = request.script ?? request.command;
  return typeof match === 'string' ? match === name : match.test(name);
}

const scriptNames = new Map<string, string | undefined>();

/** Splits what a client sends into requests, each of which is an array of bulk strings. */
export class RequestReader {
  private unread: Buffer = Buffer.alloc(0);

  *read(chunk: Buffer): Generator<Request> {
    this.unread = Buffer.concat([this.unread, chunk]);
    for (let request = this.next(); request; request = this.next()) yield request;
  }

  private next(): Request | undefined {
    const { unread } = this;
    let offset = 0;
    const readLength = () => {
      const end = unread.indexOf('\r\n', offset);
      if (end < 0) return undefined;
      const length = Number(unread.toString('latin1', offset + 1, end));
      offset = end + 2;
      return length;
    };

    const count = readLength();
    if (count === undefined) return undefined;
    const words: string[] = [];
    while (words.length < count) {
      const length = readLength();
      if (length === undefined || offset + length + 2 > unread.length) return undefined;
      words.push(unread.toString('utf8', offset, offset + length));
      offset += length + 2;
    }
    this.unread = unread.subarray(offset);
    const [name = '', ...args] = words;
    const command = name.toLowerCase();
    return { command, script: scriptName(command, args[0]), args, bytes: unread.subarray(0, offset) };
  }
}

function scriptName(command: string, sourceOrDigest = ''): string | undefined {
  if (command === 'evalsha') return scriptNames.get(sourceOrDigest);
  if (command !== 'eval') return undefined;
  const name = /^-- (\S+)/.exec(sourceOrDigest)?.[1];
  scriptNames.set(createHash('sha1').update(sourceOrDigest).digest('hex'), name);
  return name;
}

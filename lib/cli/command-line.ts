import { parseArgs } from 'node:util';
import { InvalidArgumentError, messageOf } from '../core/errors.js';

export const HELP = `Usage: nestjs-redisson <command> [options]

Commands:
  check             Try the server as an app would, and say what to fix
  locks             List the locks that are held
  inspect NAME      Show who holds a lock and who waits for it
  unlock NAME       Take a lock away from its holders

Options:
  --url URL         redis:// or rediss:// URL of a server or of any cluster node.
                    Default: REDIS_URL, which keeps a password out of the process list
  --sentinel GROUP  The URL names a Sentinel; ask it for the master of GROUP.
                    The Sentinel's own password goes in REDIS_SENTINEL_PASSWORD
  --prefix PREFIX   The app's keyPrefix
  --allow-eviction  Let check pass a server that evicts: the app sets allowEviction,
                    or keeps only caches and rate limits there
  --no-replica-sync Let check pass a server that refuses WAIT: the app sets replicaSync: false
  --json            Print JSON, one document a line
  --watch           Repeat locks or inspect every second, until interrupted
  -y, --yes         Unlock without asking
  -h, --help        Show this text

Exit codes: 0 done, 1 failed or declined, 2 bad usage`;

export interface CommandLine {
  readonly command: 'check' | 'locks' | 'inspect' | 'unlock';
  /** Empty for `check` and `locks`. */
  readonly name: string;
  readonly url: string;
  readonly sentinel: string | undefined;
  readonly sentinelPassword: string | undefined;
  readonly prefix: string;
  readonly allowEviction: boolean;
  readonly noReplicaSync: boolean;
  readonly json: boolean;
  readonly watch: boolean;
  readonly yes: boolean;
}

const OPTIONS = {
  url: { type: 'string' },
  sentinel: { type: 'string' },
  prefix: { type: 'string', default: '' },
  'allow-eviction': { type: 'boolean', default: false },
  'no-replica-sync': { type: 'boolean', default: false },
  json: { type: 'boolean', default: false },
  watch: { type: 'boolean', default: false },
  yes: { type: 'boolean', short: 'y', default: false },
  help: { type: 'boolean', short: 'h', default: false },
} as const;

function badUsage(fault: string): InvalidArgumentError {
  return new InvalidArgumentError(`${fault} See nestjs-redisson --help.`);
}

function parse(
  args: string[],
): ReturnType<typeof parseArgs<{ options: typeof OPTIONS; allowPositionals: true }>> {
  try {
    return parseArgs({ args, options: OPTIONS, allowPositionals: true });
  } catch (error) {
    // An option that has run into its value, as in `--urlredis://`, would be repeated with its password.
    throw badUsage(
      messageOf(error)
        .replace(/rediss?:\/\/.*/is, '…')
        .replaceAll('\n', ' '),
    );
  }
}

/** No message repeats a positional argument, since a misplaced URL may hold a password. */
export function parseCommandLine(args: string[], env: NodeJS.ProcessEnv): CommandLine | 'help' {
  const { values, positionals } = parse(args);
  const { help, url = env.REDIS_URL, sentinel, ...rest } = values;
  const { 'allow-eviction': allowEviction, 'no-replica-sync': noReplicaSync, ...flags } = rest;
  const [command, ...names] = positionals;
  if (help) return 'help';
  if (command !== 'check' && command !== 'locks' && command !== 'inspect' && command !== 'unlock') {
    throw badUsage('Give one of the commands check, locks, inspect and unlock.');
  }
  const takesName = command === 'inspect' || command === 'unlock';
  if (names.length !== (takesName ? 1 : 0))
    throw badUsage(`${command} takes ${takesName ? 'one lock name' : 'no name'}.`);
  if ((command === 'check' || command === 'unlock') && flags.watch)
    throw badUsage(`${command} cannot be watched.`);
  if (!url) throw badUsage('Say where Redis is, with --url or REDIS_URL.');
  const [name = ''] = names;
  return {
    command,
    name,
    url,
    sentinel,
    sentinelPassword: env.REDIS_SENTINEL_PASSWORD,
    allowEviction,
    noReplicaSync,
    ...flags,
  };
}

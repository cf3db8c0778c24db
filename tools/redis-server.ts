import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { findRedisBinary } from './redis-binary.js';
import { HOST, type Recipe, type ServerProcess, startServer } from './server-process.js';

export { freePort } from './server-process.js';

export interface RedisServer extends ServerProcess {
  readonly url: string;
}

export interface RedisServerOptions {
  /** Default: that of `findRedisBinary`. */
  binary?: string;
  /** Default: a free one. */
  port?: number;
  /** Further command-line arguments, such as `['--requirepass', 'secret']`. */
  args?: string[] | ((port: number) => string[]);
  /** Lines of the configuration file, which is where a sentinel takes its settings from. */
  config?: string[];
}

/** Starts a private server on loopback that persists nothing and ends, at the latest, with this process. */
export async function startRedis(options: RedisServerOptions = {}): Promise<RedisServer> {
  const { args = [], config = [] } = options;
  const recipe: Recipe = {
    binary: options.binary ?? (await findRedisBinary()),
    async prepare(folder, port) {
      const configFile = join(folder, 'redis.conf');
      await writeFile(configFile, [`bind ${HOST}`, `port ${port}`, ...config].join('\n'));
      return [configFile, '--save', '', ...(typeof args === 'function' ? args(port) : args)];
    },
    ready: /Ready to accept connections|Sentinel ID is/,
    signal: 'KILL',
  };
  const server = await startServer(recipe, options.port);
  return { ...server, url: `redis://${HOST}:${server.port}` };
}

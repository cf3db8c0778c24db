import { startRedis } from '../../build/tools/redis-server.js';
import { connect } from '../contenders/connect.mjs';
import { sum } from './statistics.mjs';

/** Scripts shorter than this many milliseconds are not logged: logging them all would slow Redis. */
export const SLOWLOG_FLOOR = 0.25;

/** The one Redis server of a run, and what it tells about the load on it. */
export class Server {
  #process;

  static async start() {
    const server = new Server();
    server.#process = await startRedis();
    server.address = { host: '127.0.0.1', port: server.#process.port };
    server.redis = await connect(server.address);
    await server.redis.config('SET', 'slowlog-log-slower-than', SLOWLOG_FLOOR * 1000);
    await server.redis.config('SET', 'slowlog-max-len', 100_000);
    return server;
  }

  async stop() {
    this.redis.disconnect();
    await this.#process.stop();
  }

  async reset() {
    await this.redis.flushall();
    await this.redis.slowlog('RESET');
  }

  async info() {
    const lines = (await this.redis.info()).split('\r\n');
    return Object.fromEntries(lines.map((line) => line.split(':')));
  }

  /** Running totals: microseconds of CPU, and reads from client sockets. */
  async usage() {
    const info = await this.info();
    return {
      cpu: (Number(info.used_cpu_user) + Number(info.used_cpu_sys)) * 1e6,
      reads: Number(info.total_reads_processed),
    };
  }

  /** What Redis used while `work` ran, beside its result. */
  async during(work) {
    const before = await this.usage();
    const result = await work();
    const after = await this.usage();
    return { result, cpu: after.cpu - before.cpu, reads: after.reads - before.reads };
  }

  /** Bytes that all keys take, scaled up from the first thousand or so when there are more. */
  async bytes() {
    const [, keys] = await this.redis.scan(0, 'COUNT', 1000);
    const sizes = await Promise.all(keys.map((key) => this.redis.memory('USAGE', key, 'SAMPLES', 0)));
    return keys.length === 0 ? 0 : (sum(sizes) / keys.length) * (await this.redis.dbsize());
  }

  /** Milliseconds that the longest script since `reset` took; 0 when none reached the slow log. */
  async longestScript() {
    const entries = await this.redis.slowlog('GET', -1);
    const scripts = entries.filter(([, , , [command]]) => /^(eval|fcall)/i.test(command));
    return scripts.reduce((longest, [, , micros]) => Math.max(longest, micros / 1000), 0);
  }
}

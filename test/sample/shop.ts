import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import Sqlite from 'libsql';
import { until } from '../support/until.js';

const START = fileURLToPath(new URL('../../build/sample-app/start.js', import.meta.url));

export const START_TIMEOUT = 180_000;

/** What `npm start` runs, in a process group and a temporary folder of its own. All is learnt from its output. */
export class Shop {
  output = '';
  private readonly temp = mkdtempSync(join(tmpdir(), 'sample-test-'));
  private readonly child;
  /** Resolves to the exit code once the launcher and its replicas, which share its output, have all ended. */
  readonly ended: Promise<number | null>;

  constructor(redisUrl = '') {
    this.child = spawn(process.execPath, [START], {
      env: { ...process.env, REDIS_URL: redisUrl, TMPDIR: this.temp },
      detached: true,
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    for (const stream of [this.child.stdout, this.child.stderr])
      stream.setEncoding('utf8').on('data', (text) => (this.output += text));
    this.ended = once(this.child, 'close').then(([code]) => code);
  }

  async printed(text = 'Ctrl-C stops everything') {
    await until(() => this.output.includes(text) || this.child.exitCode !== null, { timeout: 120_000 });
    if (!this.output.includes(text)) throw new Error(`The sample ended early:\n${this.output}`);
  }

  get replicas() {
    return [...this.output.matchAll(/Replica (\w) +(\S+) +\(pid (\d+)\)/g)].map(([, name, url, pid]) => ({
      name,
      url: url!,
      pid: Number(pid),
    }));
  }

  get redisHost() {
    return /Redis +(\S+)/.exec(this.output)![1]!;
  }

  get keyPrefix() {
    return /key prefix (\S+)\)/.exec(this.output)![1]!;
  }

  get tempFiles() {
    return readdirSync(this.temp);
  }

  /** Calls replica A for an even `replica` and B for an odd one. */
  async call(replica: number, route: string, body?: unknown, idempotencyKey: string | null = randomUUID()) {
    const [method, path] = route.split(' ');
    const response = await fetch(this.replicas[replica % 2]!.url + path, {
      method,
      headers: {
        'content-type': 'application/json',
        ...(idempotencyKey && { 'idempotency-key': idempotencyKey }),
      },
      body: JSON.stringify(body),
    });
    return { status: response.status, headers: response.headers, body: JSON.parse(await response.text()) };
  }

  query<Row>(sql: string, ...parameters: number[]) {
    const sqlite = new Sqlite(/Database +(.+)/.exec(this.output)![1]!);
    try {
      sqlite.exec('PRAGMA busy_timeout = 10000');
      return sqlite.prepare(sql).all(parameters) as Row[];
    } finally {
      sqlite.close();
    }
  }

  /** As a terminal does it: to the whole process group. */
  pressCtrlC() {
    process.kill(-this.child.pid!, 'SIGINT');
  }

  async dispose() {
    this.child.kill('SIGTERM');
    await this.ended;
    rmSync(this.temp, { recursive: true, force: true });
  }
}

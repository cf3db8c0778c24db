import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { freePort, HOST } from '../../tools/server-process.js';
import { until } from '../support/until.js';

/** A POST if it has a body. */
interface Request {
  path: string;
  body?: unknown;
  headers?: Record<string, string>;
}

/** Two replicas of the guide's shop, as its customers see them. */
export class Shop {
  private readonly children: ChildProcess[] = [];
  private urls: string[] = [];

  async start(main: string, env: Record<string, string>): Promise<void> {
    this.urls = await Promise.all([this.startReplica(main, env), this.startReplica(main, env)]);
  }

  async send(replica: number, { path, body, headers }: Request) {
    const response = await fetch(`${this.urls[replica]}${path}`, {
      method: body ? 'POST' : 'GET',
      // A connection that is kept alive would delay the replica's shutdown.
      headers: { 'content-type': 'application/json', connection: 'close', ...headers },
      body: JSON.stringify(body),
    });
    return { status: response.status, headers: response.headers, body: await response.text() };
  }

  /** Sends them all at once, to each replica in turn. */
  sendAll(count: number, request: (index: number) => Request) {
    return Promise.all(Array.from({ length: count }, (_, index) => this.send(index % 2, request(index))));
  }

  async stop(signal: NodeJS.Signals): Promise<void> {
    await Promise.all(this.children.map(async (child) => child.kill(signal) && once(child, 'exit')));
  }

  private async startReplica(main: string, env: Record<string, string>): Promise<string> {
    const port = await freePort();
    this.children.push(
      spawn(process.execPath, [main], {
        env: { ...env, HOST, PORT: `${port}` },
        stdio: ['ignore', 'ignore', 'inherit'],
      }),
    );
    const url = `http://${HOST}:${port}`;
    await until(() => fetch(url).catch(() => undefined), { what: 'the shop to listen', timeout: 50_000 });
    return url;
  }
}

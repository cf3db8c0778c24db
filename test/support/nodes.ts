import { execFile } from 'node:child_process';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Redis } from 'ioredis';
import { type RedisServer, type RedisServerOptions, startRedis } from '../../tools/redis-server.js';
import { until } from './until.js';

export const HOST = '127.0.0.1';
const HIDDEN_WAIT = 'HIDDENWAIT';

export interface NodeOptions {
  /** The password of the default user. */
  password?: string;
  /** An ACL user for clients to log in as. Default rules: everything is allowed. */
  user?: { username: string; password: string; rules?: string[] };
  /** With `'by name'`, the certificate names localhost and no address. */
  tls?: boolean | 'by name';
  /** Servers know no WAIT, as on some managed services. */
  withoutWait?: boolean;
  /** The server to run, as it is set when each node starts. */
  binary?: string;
  /** Further arguments for every server that holds data. */
  args?: string[];
}

export interface Node extends RedisServer {
  /** A direct connection with every right. */
  admin: Redis;
  alive: boolean;
  /** The name under which it has WAIT. */
  wait: string;
}

interface Certificate {
  folder: string;
  file: string;
  keyFile: string;
  pem: string;
}

/** The servers of one topology, which share their passwords and certificate. */
export class Nodes {
  readonly all: Node[] = [];

  private constructor(
    private readonly options: NodeOptions,
    private readonly certificate?: Certificate,
  ) {}

  static async create(options: NodeOptions): Promise<Nodes> {
    return new Nodes(options, options.tls ? await createCertificate(options.tls === 'by name') : undefined);
  }

  get tls() {
    return (
      this.certificate && {
        ca: this.certificate.pem,
        ...(this.options.tls === 'by name' && { servername: 'localhost' }),
      }
    );
  }

  get adminAccess() {
    const { password } = this.options;
    return { ...(password && { password }), ...(this.tls && { tls: this.tls }) };
  }

  get clientAccess() {
    const { user } = this.options;
    return { ...this.adminAccess, ...(user && { username: user.username, password: user.password }) };
  }

  startData(extraArgs: string[] = [], port?: number): Promise<Node> {
    const { password, user, args = [] } = this.options;
    // By default a first sync waits five seconds, and on Redis 6.2 a planned failover waits ten for a ping.
    const config = ['repl-diskless-sync-delay 0', 'repl-ping-replica-period 1'];
    if (password) config.push(`requirepass "${password}"`, `masterauth "${password}"`);
    if (this.options.withoutWait) config.push(`rename-command WAIT ${HIDDEN_WAIT}`);
    if (user) {
      const rules = user.rules ?? ['~*', '&*', '+@all'];
      config.push(`user ${user.username} on ">${user.password}" ${rules.join(' ')}`);
    }
    return this.start(
      { port, config, binary: this.options.binary },
      [...extraArgs, ...args],
      this.adminAccess,
    );
  }

  startSentinel(config: string[]): Promise<Node> {
    return this.start({ config }, ['--sentinel'], { tls: this.tls });
  }

  /** The living masters among the given servers, in their order. */
  async mastersAmong(nodes: Node[]): Promise<Node[]> {
    const alive = nodes.filter((node) => node.alive);
    const roles = await Promise.all(alive.map((node) => info(node, 'role')));
    return alive.filter((_, index) => roles[index] === 'master');
  }

  async replicasOf(master: Node): Promise<Node[]> {
    const alive = this.all.filter((node) => node.alive);
    const ports = await Promise.all(alive.map((node) => info(node, 'master_port')));
    return alive.filter((_, index) => Number(ports[index]) === master.port);
  }

  async stop(): Promise<void> {
    await Promise.all(this.all.map((node) => node.stop()));
    if (this.certificate) await rm(this.certificate.folder, { recursive: true, force: true });
  }

  private async start(options: RedisServerOptions, args: string[], access: object): Promise<Node> {
    const server = await startRedis({ ...options, args: (port) => [...args, ...this.tlsArgs(port)] });
    const admin = quiet(new Redis({ host: HOST, port: server.port, maxLoadingRetryTime: 100, ...access }));
    const node: Node = {
      ...server,
      url: this.tls ? server.url.replace('redis:', 'rediss:') : server.url,
      admin,
      alive: true,
      wait: this.options.withoutWait ? HIDDEN_WAIT : 'WAIT',
      async stop() {
        if (node.alive) admin.disconnect();
        node.alive = false;
        await server.stop();
      },
    };
    this.all.push(node);
    return node;
  }

  private tlsArgs(port: number): string[] {
    if (!this.certificate) return [];
    const { file, keyFile } = this.certificate;
    return Object.entries({
      port: '0',
      'tls-port': String(port),
      'tls-cert-file': file,
      'tls-key-file': keyFile,
      'tls-ca-cert-file': file,
      'tls-auth-clients': 'no',
      'tls-replication': 'yes',
      'tls-cluster': 'yes',
    }).flatMap(([name, value]) => [`--${name}`, value]);
  }
}

/** Tests break connections on purpose, and ioredis prints each error that has no listener. */
export function quiet<T extends NodeJS.EventEmitter>(connection: T): T {
  return connection.on('error', () => {});
}

/** One field of INFO. */
export async function info(node: Node, field: string): Promise<string | undefined> {
  return new RegExp(`^${field}:(.*)`, 'm').exec(await node.admin.info())?.[1];
}

/** Waits until that many replicas have confirmed everything that the master has written. */
export async function replicated(master: Node, replicas: number): Promise<void> {
  await until(
    async () => {
      // WAIT looks only at what its own connection has written.
      await master.admin.eval(
        "redis.call('set', KEYS[1], 1) redis.call('del', KEYS[1])",
        1,
        await keyOn(master),
      );
      return Number(await master.admin.call(master.wait, replicas, 100)) >= replicas;
    },
    { what: `${replicas} replicas of port ${master.port}` },
  );
}

/** A key that this master serves, on a cluster too. */
async function keyOn(master: Node): Promise<string> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const key = `replication-probe:${attempt}`;
    if ((await master.admin.exists(key).catch(() => null)) !== null) return key;
  }
  throw new Error(`Port ${master.port} serves no key`);
}

async function createCertificate(byName: boolean): Promise<Certificate> {
  const folder = await mkdtemp(join(tmpdir(), 'nestjs-redisson-tls-'));
  const file = join(folder, 'certificate.pem');
  const keyFile = join(folder, 'key.pem');
  const request = 'req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1'.split(' ');
  const subject = [
    '-subj',
    '/CN=localhost',
    '-addext',
    `subjectAltName=${byName ? '' : `IP:${HOST},`}DNS:localhost`,
  ];
  await promisify(execFile)('openssl', [...request, ...subject, '-out', file, '-keyout', keyFile]);
  return { folder, file, keyFile, pem: await readFile(file, 'utf8') };
}

import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { HOST } from './nodes.js';
import { Link } from './proxy-link.js';
import { type Match, matches, type Request, RequestReader } from './requests.js';
import { deferred } from './until.js';

export type { Match, Request };

export interface Held {
  /** Resolves when the first matching request reaches the proxy. */
  caught: Promise<Request>;
  /** Resolves when the server next answers on that connection: for `holdReplies`, the request has run. */
  withheld: Promise<void>;
  /** Lets everything through. Requests of a client that has gone have run by the time it resolves. */
  deliver(): Promise<void>;
}

/** Acts on a request before it is forwarded, and may give other bytes to forward. */
type Rule = (request: Request, link: Link) => Buffer | void;

const anything: Match = () => true;

function encode(words: string[]): Buffer {
  const bulks = words.map((word) => `$${Buffer.byteLength(word)}\r\n${word}\r\n`);
  return Buffer.from(`*${words.length}\r\n${bulks.join('')}`);
}

export async function startProxy(serverPort: number): Promise<FaultProxy> {
  return new FaultProxy(serverPort).listen();
}

/** Stands between clients and one plain-text server on loopback, and misbehaves on request. */
export class FaultProxy {
  port = 0;
  url = '';
  /** What clients have sent, in order. A long run sets `recording` to false. */
  readonly requests: Request[] = [];
  recording = true;

  private readonly listener = createServer({ noDelay: true }, (client) => this.accept(client));
  private readonly links = new Set<Link>();
  private readonly rules = new Set<Rule>();
  private readonly held = new Set<Held>();
  private greet?: (link: Link) => void;
  private replyDelay = 0;

  /** @param serverPort Where new connections go. Changing it is like changing a DNS record. */
  constructor(public serverPort: number) {}

  async listen(): Promise<this> {
    await once(this.listener.listen(0, HOST), 'listening');
    this.port = (this.listener.address() as AddressInfo).port;
    this.url = `redis://${HOST}:${this.port}`;
    return this;
  }

  count(match: Match = anything): number {
    return this.requests.filter((request) => matches(match, request)).length;
  }

  /** The next matching request runs, but its reply is lost and the connection cut. Resolves at the cut. */
  loseReply(match: Match = anything): Promise<Request> {
    const cut = deferred<Request>();
    void this.onNext(match, (request, link) => {
      link.replies.drop();
      link.requests.send(request.bytes);
      link.requests.end();
      link.requests.drop();
      void link.serverClosed.then(() => {
        link.cut();
        cut.resolve(request);
      });
    });
    return cut.promise;
  }

  /** The next matching request does not run, and is answered with this error. */
  failNext(match: Match, error = 'ERR injected failure'): Promise<Request> {
    return this.onNext(match, () => encode(['EVAL', 'return redis.error_reply(ARGV[1])', '0', error]));
  }

  /** Matching requests get other arguments, until `heal()`. */
  rewrite(match: Match, change: (args: string[]) => string[]): void {
    this.rules.add((request) =>
      matches(match, request) ? encode([request.command, ...change(request.args)]) : undefined,
    );
  }

  /**
   * Holds each matching request and all that follows it on its connection, even if the client then hangs up.
   * With `once`, only the first match is held, so that a resend on a new connection overtakes it.
   */
  holdRequests(match: Match = anything, options: { once?: boolean } = {}): Held {
    return this.hold('requests', match, options);
  }

  /** Matching requests run, but their replies, and later ones on the same connection, are held. */
  holdReplies(match: Match = anything, options: { once?: boolean } = {}): Held {
    return this.hold('replies', match, options);
  }

  /** Every reply and message arrives this much later, until `heal()`. */
  delayReplies(milliseconds: number): void {
    this.replyDelay = milliseconds;
  }

  /** Nothing passes and nothing is closed. These connections never recover; those made after `heal()` work. */
  silence(): void {
    this.applyToAll((link) => link.silence());
  }

  /** Cuts every connection, and each new one until `heal()`. */
  refuse(): void {
    this.applyToAll((link) => link.cut());
  }

  /** Cuts every connection once. */
  cut(): void {
    for (const link of this.links) link.cut();
  }

  /** Cuts every connection once, at the client's end only, so that held requests can still be delivered. */
  cutClients(): void {
    for (const link of this.links) link.client.destroy();
  }

  /** Cuts every connection once, at the server's end only. Clients hear nothing more on them, not even a close. */
  cutServers(): void {
    for (const link of this.links) {
      link.silence();
      link.server.destroy();
    }
  }

  /** Cuts every connection that has subscribed, and each that tries to until `heal()`. */
  cutSubscribers(): void {
    for (const link of this.links) if (link.subscriber) link.cut();
    this.rules.add((_, link) => (link.subscriber ? link.cut() : undefined));
  }

  /** Connections that have subscribed stay open, and never carry anything again. */
  silenceSubscribers(): void {
    for (const link of this.links) if (link.subscriber) link.silence();
  }

  /** Ends every fault, and delivers what was held. */
  heal(): void {
    for (const held of this.held) void held.deliver();
    this.rules.clear();
    this.greet = undefined;
    this.replyDelay = 0;
  }

  async stop(): Promise<void> {
    this.cut();
    await new Promise((resolve) => this.listener.close(resolve));
  }

  private accept(client: Socket): void {
    const link = new Link(client, this.serverPort);
    const reader = new RequestReader();
    this.links.add(link);
    client.on('close', () => void link.serverClosed.then(() => this.links.delete(link)));
    client.on('data', (chunk) => {
      for (const request of reader.read(chunk)) this.forward(request, link);
    });
    link.server.on('data', (chunk) => {
      if (this.replyDelay > 0) link.replies.holdUntil(sleep(this.replyDelay, undefined, { ref: false }));
      link.replies.send(chunk);
    });
    this.greet?.(link);
  }

  private forward(request: Request, link: Link): void {
    if (this.recording) this.requests.push(request);
    if (/^[sp]?subscribe$/.test(request.command)) link.subscriber = true;
    let { bytes } = request;
    for (const rule of this.rules) bytes = rule(request, link) ?? bytes;
    link.requests.send(bytes);
  }

  private applyToAll(fault: (link: Link) => void): void {
    this.greet = fault;
    this.links.forEach(fault);
  }

  private onNext(match: Match, act: Rule): Promise<Request> {
    const caught = deferred<Request>();
    const rule: Rule = (request, link) => {
      if (!matches(match, request)) return undefined;
      this.rules.delete(rule);
      caught.resolve(request);
      return act(request, link);
    };
    this.rules.add(rule);
    return caught.promise;
  }

  private hold(lane: 'requests' | 'replies', match: Match, options: { once?: boolean }): Held {
    const caught = deferred<Request>();
    const withheld = deferred();
    const gate = deferred();
    const links = new Set<Link>();
    const rule: Rule = (request, link) => {
      if (!matches(match, request)) return;
      if (options.once) this.rules.delete(rule);
      link[lane].holdUntil(gate.promise);
      link.server.once('data', () => withheld.resolve());
      links.add(link);
      caught.resolve(request);
    };
    const held: Held = {
      caught: caught.promise,
      withheld: withheld.promise,
      deliver: async () => {
        this.rules.delete(rule);
        this.held.delete(held);
        gate.resolve();
        await Promise.all(
          [...links].filter((link) => link.client.destroyed).map((link) => link.serverClosed),
        );
      },
    };
    this.rules.add(rule);
    this.held.add(held);
    return held;
  }
}

import { connect, type Socket } from 'node:net';
import { HOST } from './nodes.js';

/** One direction of a link. Bytes keep their order, as in TCP, however they are held up. */
class Lane {
  private queue: Promise<unknown> = Promise.resolve();
  private dropping = false;

  constructor(private readonly target: Socket) {}

  send(bytes: Buffer): void {
    if (!this.dropping) this.after(() => this.target.writable && this.target.write(bytes));
  }

  end(): void {
    if (!this.dropping) this.after(() => this.target.end());
  }

  /** Whatever is sent from now on waits for the gate. */
  holdUntil(gate: Promise<unknown>): void {
    this.after(() => gate);
  }

  /** Whatever is sent from now on is lost. */
  drop(): void {
    this.dropping = true;
  }

  private after(step: () => unknown): void {
    this.queue = this.queue.then(step);
  }
}

/** A client's connection and its counterpart to the server. */
export class Link {
  readonly server: Socket;
  readonly requests: Lane;
  readonly replies: Lane;
  /** Resolves when the server has closed its end, and so has run all that it received. */
  readonly serverClosed: Promise<void>;
  subscriber = false;

  constructor(
    readonly client: Socket,
    serverPort: number,
  ) {
    this.server = connect({ host: HOST, port: serverPort, noDelay: true });
    this.requests = new Lane(this.server);
    this.replies = new Lane(client);
    this.serverClosed = new Promise((resolve) => this.server.on('close', () => resolve()));
    // An error is followed by 'close'.
    client.on('error', () => {}).on('close', () => this.requests.end());
    this.server.on('error', () => {}).on('close', () => this.replies.end());
  }

  silence(): void {
    this.requests.drop();
    this.replies.drop();
  }

  cut(): void {
    this.client.destroy();
    this.server.destroy();
  }
}

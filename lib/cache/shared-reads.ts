import type { Request } from '../core/redis/operation.js';

/** Reads of one key in flight. More would resend a large value too often, fewer would delay a small one by a trip. */
const MAX_IN_FLIGHT = 3;

interface Fetches<Reply> {
  latest: Request<Reply>;
  inFlight: number;
  /** Shared by the readers that arrived while MAX_IN_FLIGHT reads were in flight. */
  next: { reply: Promise<Reply>; resolve(reply: Promise<Reply>): void } | undefined;
}

/**
 * One client's reads. Those of one key share a fetch, but only one that has not left yet: an earlier one
 * may have run before a write that the reader must see.
 */
export class SharedReads<Reply> {
  private byKey = new Map<string, Fetches<Reply>>();

  constructor(private readonly submit: (key: string) => Request<Reply>) {}

  read(key: string): Promise<Reply> {
    const fetches = this.byKey.get(key);
    if (fetches === undefined) {
      const first = { latest: this.submit(key), inFlight: 0, next: undefined };
      this.byKey.set(key, first);
      return this.track(key, first);
    }
    if (fetches.latest.sentAt === 0 && !fetches.latest.failed) return fetches.latest.reply;
    if (fetches.inFlight < MAX_IN_FLIGHT) {
      fetches.latest = this.submit(key);
      return this.track(key, fetches);
    }
    if (fetches.next === undefined) {
      let resolve!: (reply: Promise<Reply>) => void;
      const reply = new Promise<Reply>((settle) => (resolve = settle));
      fetches.next = { reply, resolve };
    }
    return fetches.next.reply;
  }

  /** Call it before submitting a change of the key, so that later reads run after that change. */
  stopSharing(key: string): void {
    const fetches = this.byKey.get(key);
    if (fetches === undefined) return;
    this.byKey.delete(key);
    fetches.next?.resolve(this.submit(key).reply);
    fetches.next = undefined;
  }

  private track(key: string, fetches: Fetches<Reply>): Promise<Reply> {
    const request = fetches.latest;
    const end = (): void => {
      const { next } = fetches;
      fetches.next = undefined;
      if (--fetches.inFlight === 0 && this.byKey.get(key) === fetches) this.byKey.delete(key);
      // Replace the empty map: entries of a long-lived one survive V8's young-generation collections.
      if (this.byKey.size === 0) this.byKey = new Map();
      // In an outage they must not wait out a second time-out.
      next?.resolve(request.failed ? request.reply : this.read(key));
    };
    fetches.inFlight++;
    request.reply.then(end, end);
    return request.reply;
  }
}

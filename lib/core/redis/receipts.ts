import { ignore, now } from '../clock.js';
import type { Identity } from '../identity.js';
import type { Keys } from '../keys.js';
import type { Request, Sender } from './operation.js';
import { script } from './script.js';

const discard = script<number, [receipt: string], []>({
  name: 'receipt.discard',
  keys: ['receipt'],
  args: [],
  body: `
  return redis.call('DEL', receipt)`,
});

/** Replies with the batch's replies if it has run. Otherwise it prevents the batch from ever running. */
const revoke = script<unknown[], [receipt: string], [life: number]>({
  name: 'receipt.revoke',
  keys: ['receipt'],
  args: ['life'],
  body: `
  redis.call('SET', receipt, '', 'NX', 'PX', life)
  local replies = redis.call('GET', receipt)
  return replies == '' and {} or cmsgpack.unpack(replies)`,
});

/** A receipt is a key with the replies of a `deduplicated` batch, so that a resent batch takes effect only once. */
export class Receipts {
  constructor(
    private readonly transport: Sender,
    private readonly keys: Keys,
    private readonly identity: Identity,
  ) {}

  /** A new receipt in the slot of `key`. */
  issue(key: string): string {
    return this.keys.scratch('receipt', key, this.identity.next());
  }

  discard(receipt: string): void {
    this.transport.run(discard, [receipt], []).catch(ignore);
  }

  /** Settles a batch whose outcome is unknown, as soon as Redis can be reached. */
  revoke<Reply>(receipt: string, requests: Request<Reply>[]): void {
    const { receiptLife } = this.transport.environment;
    void this.transport.persist(now() + receiptLife, async () => {
      const replies = await this.transport.run(revoke, [receipt], [receiptLife]);
      requests.forEach((request, index) => {
        const reply = replies[index];
        if (!request.failed) return;
        if (reply === undefined) request.onUnrun?.();
        else if (typeof reply !== 'string') request.onOrphaned?.(reply as Reply);
      });
    });
  }
}

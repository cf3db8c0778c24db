import { ignore, now } from '../clock.js';
import { DeadlockError, quote } from '../errors.js';
import { events } from '../events.js';
import { claimsIn } from '../holds/scope.js';
import type { Identity } from '../identity.js';
import type { Keys } from '../keys.js';
import type { Log } from '../log.js';
import { Script } from '../redis/script.js';
import { CLOCK } from '../redis/shared.lua.js';
import type { Transport } from '../redis/transport.js';
import type { Call } from './call.js';
import { type BlockedCall, WaitGraph } from './wait-graph.js';

const SUSPECT_AFTER = 2000;
const CHECK_INTERVAL = 400;
const REPORT_LIFE = 3000;
/** Each client reports its longest waits only, which bounds the cost of a pile-up. */
const MAX_REPORTED = 200;

/** Stores this client's report, or removes it if empty. Replies with everyone's live reports. */
const exchangeReports = new Script<string[], [waits: string], [client: string, report: string, life: number]>(
  {
    name: 'deadlock.exchange',
    keys: ['waits'],
    args: ['client', 'report', 'life'],
    uses: [CLOCK],
    body: `
  if report == '' then
    redis.call('HDEL', waits, client)
    return {}
  end
  redis.call('HSET', waits, client, integer(now_ms() + life) .. ' ' .. report)
  redis.call('PEXPIRE', waits, life)
  local reports = {}
  local fields = redis.call('HGETALL', waits)
  for i = 1, #fields, 2 do
    local expiry, text = string.match(fields[i + 1], '^(%d+) (.*)$')
    if expiry and tonumber(expiry) > now_ms() then
      reports[#reports + 1] = text
    else
      redis.call('HDEL', waits, fields[i])
    end
  end
  return reports`,
  },
);

interface Report {
  readonly client: string;
  readonly edition: number;
  readonly calls: BlockedCall[];
}

interface Suspect {
  readonly id: string;
  readonly call: Call;
  readonly resource: { readonly id: string; readonly name: string };
  readonly blockedAt: number;
  readonly since: number;
  readonly fail: (error: Error) => void;
  reported: boolean;
}

/** Finds cycles among calls that wait while holding, across all clients with this prefix. */
export class Deadlocks {
  private readonly suspects = new Map<object, Suspect>();
  /** For each reported call, the first edition of its client's report that we saw it in. */
  private firstSeen = new Map<string, number>();
  private edition = 0;
  private hasReport = false;
  private scheduled = false;

  constructor(
    private readonly transport: Transport,
    private readonly keys: Keys,
    private readonly identity: Identity,
    private readonly log: Log,
    private readonly rejects: boolean,
  ) {}

  watch(waiter: { call: Call }, resource: Suspect['resource'], fail: Suspect['fail']): void {
    const { call } = waiter;
    if (call.scope === undefined && call.claims.length === 0) return;
    const id = this.identity.next();
    this.suspects.set(waiter, {
      id,
      call,
      resource,
      fail,
      blockedAt: now(),
      since: Date.now(),
      reported: false,
    });
    this.schedule();
  }

  unwatch(waiter: object): void {
    this.suspects.delete(waiter);
  }

  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    setTimeout(() => {
      void this.check()
        .catch(ignore)
        .then(() => {
          this.scheduled = false;
          if (this.suspects.size > 0 || this.hasReport) this.schedule();
        });
    }, CHECK_INTERVAL).unref();
  }

  private async check(): Promise<void> {
    const own = this.blockedCalls();
    if (own.size === 0 && !this.hasReport) return;
    this.hasReport = own.size > 0;
    const report: Report = { client: this.identity.client, edition: ++this.edition, calls: [...own.keys()] };
    const texts = await this.transport.run(
      exchangeReports,
      [this.keys.internal('waits')],
      [report.client, this.hasReport ? JSON.stringify(report) : '', REPORT_LIFE],
    );
    const confirmed = this.confirmedCalls(texts.map((text) => JSON.parse(text) as Report));
    const graph = new WaitGraph(confirmed);
    for (const [call, waiter] of own) {
      const suspect = this.suspects.get(waiter);
      if (suspect === undefined || suspect.reported || !confirmed.some(({ id }) => id === call.id)) continue;
      const cycle = graph.cycleEndingIn(call);
      if (cycle !== undefined) this.announce(suspect, cycle);
    }
  }

  private blockedCalls(): Map<BlockedCall, object> {
    const calls = new Map<BlockedCall, object>();
    for (const [waiter, { id, call, resource, since, blockedAt }] of this.suspects) {
      if (now() - blockedAt < SUSPECT_AFTER || calls.size >= MAX_REPORTED) break;
      // Another client's lock may have the same key on a different server.
      const claims = [...claimsIn(call.scope), ...call.claims].filter(
        (claim) => claim.resource.runtime.transport === this.transport,
      );
      const holds = [...new Set(claims.flatMap((claim) => claim.occupies()))];
      if (holds.length === 0) continue;
      calls.set({ id, wants: resource.id, name: resource.name, holds, since, rejects: this.rejects }, waiter);
    }
    return calls;
  }

  /**
   * Reports are written at different moments, so a cycle among them need never have existed. A call
   * counts only after its client has reported it in two editions that we saw.
   */
  private confirmedCalls(reports: Report[]): BlockedCall[] {
    const seen = new Map<string, number>();
    const confirmed = reports.flatMap(({ edition, calls }) =>
      calls.filter(({ id }) => {
        const first = this.firstSeen.get(id) ?? edition;
        seen.set(id, first);
        return edition > first;
      }),
    );
    this.firstSeen = seen;
    return confirmed;
  }

  private announce(suspect: Suspect, cycle: BlockedCall[]): void {
    suspect.reported = true;
    const names = cycle.map(({ name }) => name);
    const message =
      `Deadlock: the holder of each lock waits for the next: ${[...names, names[0]!].map(quote).join(' -> ')}. ` +
      'Take these locks in one order everywhere, or together as a multi-lock.';
    this.log.error(message);
    if (events.deadlock.hasSubscribers) events.deadlock.publish({ cycle: names, rejected: this.rejects });
    if (this.rejects) suspect.fail(new DeadlockError(message));
  }
}

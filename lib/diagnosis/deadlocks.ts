import { ignore, now } from '../core/clock.js';
import { DeadlockError, quote } from '../core/errors.js';
import { events } from '../core/events.js';
import type { Suspect } from '../core/holds/holds.js';
import type { Identity } from '../core/identity.js';
import type { Log } from '../core/log.js';
import { script } from '../core/redis/script.js';
import { CLOCK } from '../core/redis/shared.lua.js';
import type { Transport } from '../core/redis/transport.js';
import { type BlockedCall, WaitGraph } from './wait-graph.js';

const SUSPECT_AFTER = 2000;
const CHECK_INTERVAL = 400;
const REPORT_LIFE = 3000;
/** Each client reports its longest waits only, which bounds the cost of a pile-up. */
const MAX_REPORTED = 200;
/** A transaction may keep thousands of names. Past this many, a call reports only those that somebody wants. */
const MAX_HOLDS = 20;

const WAIT_FOR_EACH_OTHER = [
  'Deadlock: the holder of each lock waits for the next',
  'Take these locks in one order everywhere, or together as a multi-lock.',
];
const WAITS_FOR_ITSELF = [
  'Deadlock: the call waits for a lock that its own transaction keeps',
  "Pass the transaction's handle as an argument of the locked method, or put unitOfWork() around the transaction.",
];

/** Stores this client's report, or removes it if empty. Replies with everyone's live reports. */
const exchangeReports = script<string[], [waits: string], [client: string, report: string, life: number]>({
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
});

interface Report {
  readonly client: string;
  readonly edition: number;
  readonly calls: BlockedCall[];
}

/** Finds cycles among calls that wait while holding, across all clients with this prefix. */
export class Deadlocks {
  private readonly suspects = new Map<Suspect, { id: string; blockedAt: number; since: number }>();
  private readonly announced = new WeakSet<Suspect>();
  /** For each reported call, the first edition of its client's report that we saw it in. */
  private firstSeen = new Map<string, number>();
  private wanted = new Set<string>();
  private edition = 0;
  private hasReport = false;
  private scheduled = false;

  constructor(
    private readonly transport: Transport,
    private readonly identity: Identity,
    private readonly log: Log,
    private readonly settings: { readonly name: string | undefined; readonly onDeadlock: string },
  ) {}

  /** Returns a function to stop watching. */
  watch(suspect: Suspect): () => void {
    this.suspects.set(suspect, { id: this.identity.next(), blockedAt: now(), since: Date.now() });
    this.schedule();
    return () => this.suspects.delete(suspect);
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
      [this.transport.keys.internal('waits')],
      [report.client, this.hasReport ? JSON.stringify(report) : '', REPORT_LIFE],
    );
    const reports = texts.map((text) => JSON.parse(text) as Report);
    this.wanted = new Set(reports.flatMap(({ calls }) => calls.map(({ wants }) => wants)));
    const confirmed = this.confirmedCalls(reports);
    const graph = new WaitGraph(confirmed);
    for (const [call, suspect] of own) {
      if (!this.suspects.has(suspect) || this.announced.has(suspect)) continue;
      const cycle = confirmed.some(({ id }) => id === call.id) ? graph.cycleEndingIn(call) : undefined;
      if (cycle !== undefined) this.announce(suspect, cycle);
    }
  }

  private blockedCalls(): Map<BlockedCall, Suspect> {
    const calls = new Map<BlockedCall, Suspect>();
    const rejects = this.settings.onDeadlock === 'reject';
    for (const [suspect, { id, since, blockedAt }] of this.suspects) {
      if (now() - blockedAt < SUSPECT_AFTER || calls.size >= MAX_REPORTED) break;
      const { wants, name } = suspect;
      const holds = [
        ...new Set(suspect.holds().filter((held, index) => index < MAX_HOLDS || this.wanted.has(held))),
      ];
      if (holds.length > 0) calls.set({ id, wants, name, holds, since, rejects }, suspect);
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
    this.announced.add(suspect);
    const { rejects } = cycle[0]!;
    const names = cycle.map(({ name }) => name);
    const [cause, advice] = cycle.length === 1 ? WAITS_FOR_ITSELF : WAIT_FOR_EACH_OTHER;
    const detail = `${cause}: ${[...names, names[0]!].map(quote).join(' -> ')}. ${advice}`;
    this.log.error(detail);
    if (events.deadlock.hasSubscribers)
      events.deadlock.publish({ cycle: names, rejected: rejects, client: this.settings.name });
    if (rejects) suspect.fail(new DeadlockError(`${cause}. ${advice}`, { detail }));
  }
}

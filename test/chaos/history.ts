import { appendFileSync, openSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** Milliseconds on a clock that all processes of the machine share. */
export const clock = () => Number(process.hrtime.bigint() / 1000n) / 1000;

export interface Span {
  from: number;
  until: number;
}

/** A time during which a holder was told that it held. It takes `share` of the name's `capacity`. */
export interface HoldEntry extends Span {
  name: string;
  share: number;
  capacity: number;
  calledAt: number;
  /** Absent for a counter semaphore. */
  lease?: number;
  token?: number;
}

export interface LimiterRule {
  rate: number;
  per: number;
  burst?: number;
}

interface Entries {
  /** How one step of a workload ended: `ok`, `refused` or the code of an error that faults explain. */
  step: { workload: string; outcome: string; at: number };
  /** An error that no fault explains, or a worker that ended by itself. */
  surprise: { message: string };
  hold: HoldEntry;
  /** The last thing known of one use of a counter semaphore. */
  loan: Span & { name: string; state: 'open' | 'refused' | 'acquireFailed' | 'returned' };
  charge: Span & LimiterRule & { name: string };
  latchSet: Span & { name: string; count: number };
  /** `until` is absent unless the call was acknowledged. */
  countDown: { name: string; from: number; until?: number };
  latchSeen: Span & { name: string; count: number };
  /** The database acknowledged this value, which is one more than the writer had read. */
  fencedWrite: { value: number };
  /** The call that wrote this version of the row returned at `at`. */
  cacheWrite: { key: string; version: number; at: number };
  cacheRead: Span & { key: string; version: number };
  /** Work that should run once has begun, or a caller got its result without running it. */
  run: { name: string; at: number };
  duplicate: Span & { name: string };
  announced: { tick: number };
  tickRun: { at: number };
  kill: { victim: string; at: number };
  /** The old master may have acknowledged what its successor never got. In a `split`, both were serving. */
  failover: Span & { split: boolean };
  /** A fault of the servers, from its start until they had got over it. */
  outage: Span & { fault: string };
  /** A fault of one worker or its links has ended. */
  healed: { fault: string; at: number };
  /** The witness was granted one of its names. */
  witnessed: { name: string; at: number };
  calm: { at: number };
  /** The state once every worker has finished and every lease has had time to end. */
  end: {
    ledger: number;
    held: string[];
    immortalKeys: string[];
    semaphores: { name: string; free: number; capacity: number }[];
  };
}

export type Kind = keyof Entries;
export type Entry<K extends Kind> = Entries[K] & { by: string };
export type History = { [K in Kind]?: Entry<K>[] };

/** Writes straight to a file, so that killing the process loses nothing. */
export class Recorder {
  private readonly file: number;
  private lastId = 0;

  constructor(
    folder: string,
    readonly by: string,
  ) {
    this.file = openSync(join(folder, `${by}.jsonl`), 'a');
  }

  /** Returns the way to amend the entry. */
  record<K extends Kind>(kind: K, entry: Entries[K]): (change: Partial<Entries[K]>) => void {
    const id = ++this.lastId;
    const write = (fields: object) => appendFileSync(this.file, `${JSON.stringify([id, kind, fields])}\n`);
    write({ ...entry, by: this.by });
    return write;
  }
}

export function readHistory(folder: string): History {
  const history: Record<string, object[]> = {};
  for (const file of readdirSync(folder)) {
    const entries = new Map<number, object>();
    // What follows the last line break is empty, or a line that a kill cut short.
    for (const line of readFileSync(join(folder, file), 'utf8').split('\n').slice(0, -1)) {
      const [id, kind, fields] = JSON.parse(line) as [number, Kind, object];
      if (entries.has(id)) {
        Object.assign(entries.get(id)!, fields);
      } else {
        entries.set(id, fields);
        (history[kind] ??= []).push(fields);
      }
    }
  }
  return history;
}

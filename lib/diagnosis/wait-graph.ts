/** A blocked call that holds something. */
export interface BlockedCall {
  readonly id: string;
  /** The id of what it waits for, and the name to show for it. */
  readonly wants: string;
  readonly name: string;
  readonly holds: readonly string[];
  /** By the wall clock of its process. Used only to rank, so skew does no harm. */
  readonly since: number;
  readonly rejects: boolean;
}

/** The same order in every process. The last call of a cycle reports it: one that may reject, then the youngest. */
function byRank(a: BlockedCall, b: BlockedCall): number {
  return (
    Number(a.rejects) - Number(b.rejects) || a.since - b.since || (a.id < b.id ? -1 : Number(a.id > b.id))
  );
}

/** Who waits for whom: a call waits for every call that holds what it wants. */
export class WaitGraph {
  private readonly holders = new Map<string, BlockedCall[]>();

  constructor(calls: readonly BlockedCall[]) {
    for (const call of calls) {
      for (const held of call.holds) {
        const holders = this.holders.get(held);
        if (holders === undefined) this.holders.set(held, [call]);
        else holders.push(call);
      }
    }
  }

  /** The shortest cycle in which `last` ranks last, starting with that call. */
  cycleEndingIn(last: BlockedCall): BlockedCall[] | undefined {
    const pathTo = new Map([[last.wants, [last]]]);
    for (const [wanted, path] of pathTo) {
      if (last.holds.includes(wanted)) return path;
      for (const holder of this.holders.get(wanted) ?? []) {
        if (!pathTo.has(holder.wants) && byRank(holder, last) < 0)
          pathTo.set(holder.wants, [...path, holder]);
      }
    }
    return undefined;
  }
}

import { ignore, now } from '../core/clock.js';
import { LockLostError, messageOf, quote, StaleSnapshotError } from '../core/errors.js';
import { HeldName } from '../core/holds/held-name.js';
import type { Lease } from '../core/holds/lockable.js';
import { currentScope, type Owner, ownersIn, runInScope, type Scope } from '../core/holds/scope.js';
import { keep, markCommitted, openByHand, type TransactionUser } from '../core/holds/transactions.js';
import type { Ask, Database } from './database.js';
import { hadOtherHolderSince } from './snapshots.js';
import { isolationIn, parse, type Statement, takesSnapshot } from './statements.js';
import { ActiveTransaction } from './active-transaction.js';

const STALE_SNAPSHOT =
  'The transaction read before it took this lock, and another holder has had the lock since, so it cannot see what that holder committed. ' +
  'Retry the transaction. To avoid this, take all its locks before its first query, or run it under READ COMMITTED.';

/**
 * A database transaction, as the integration for its library reports it: each statement, and then `commit` or
 * `rollBack`.
 */
export class FollowedTransaction extends ActiveTransaction {
  override readonly isFollowed = true;
  ask: Ask | undefined;
  onEnd: (() => void) | undefined;
  /** Why a lock call in it was refused last. */
  staleness: StaleSnapshotError | undefined;
  /** By id, what must be done before it may commit. */
  readonly preparations = new Map<string, () => Promise<unknown>>();
  private firstReadAt = Infinity;
  private readonly savepoints: { name: string; position: number }[] = [];
  /** The leases whose earlier holders its snapshot is known to include. */
  private checked: Set<Lease> | undefined;
  /** The holds whose methods have used this hand-driven transaction. It must not commit if one is lost. */
  private readonly users = new Set<Owner>();
  /** It has acted on a stale snapshot, so it must not commit even if its owner catches the error. */
  private failure: Error | undefined;
  private confirmedAt = -1;
  private isAborted = false;
  private wasRefused = false;

  constructor(
    readonly database: Database,
    public isolation: string | undefined,
  ) {
    super(currentScope());
  }

  /** Runs `fn` inside it, wherever the caller is. */
  run<T>(fn: () => T): T {
    const outer = currentScope();
    return ownersIn(outer).includes(this) ? fn() : runInScope({ owner: this, outer, open: true }, fn);
  }

  /** Reports a statement, and sends it. */
  send<T>(sql: unknown, send: () => T): T {
    this.sending(sql);
    const result = send();
    if (this.database.dialect !== 'mysql' || this.marks.length === 0) return result;
    return Promise.resolve(result).catch((error: unknown) => {
      this.failed(error);
      throw error;
    }) as T;
  }

  sending(sql: unknown, statement?: Statement): void {
    if (this.released) return;
    const text = typeof sql === 'string' ? sql : 'CALL';
    statement ??= parse(text);
    const { kind } = statement;
    if (kind === 'commit' || kind === 'rollback') return;
    const isQuery = kind === 'read' || kind === 'write';
    const reads = isQuery && this.firstReadAt === Infinity && takesSnapshot(this.database.dialect, text);
    this.used(reads || (statement.kind === 'begin' && statement.takesSnapshot), kind === 'write');
    if (kind === 'begin' || kind === 'setting') this.isolation = isolationIn(text) ?? this.isolation;
    if ('name' in statement) this.moveSavepoint(statement.kind, statement.name);
  }

  /** Reports a statement that is not SQL. */
  used(reads: boolean, writes: boolean): void {
    if (this.released) return;
    this.lastUsedAt = now();
    if (reads) this.firstReadAt = Math.min(this.firstReadAt, this.lastUsedAt);
    for (const owner of ownersIn(currentScope()) as TransactionUser[]) {
      owner.onStatement?.(this, writes);
      if (this.byHand && owner.kind === 'hold') this.users.add(owner);
    }
  }

  /** MySQL answers a deadlock by rolling everything back, and a later `COMMIT` then succeeds. */
  failed(error: unknown): void {
    if (this.database.dialect === 'mysql' && /deadlock/i.test(messageOf(error))) this.undoFrom(0);
  }

  /** For a library that sets savepoints without SQL that can be seen. Returns a function to report a rollback to it. */
  savepoint(): () => void {
    const position = this.marks.length;
    return () => this.undoFrom(position);
  }

  /** Rejects if the transaction must not commit. Undefined if there is nothing to check. */
  beforeCommit(): Promise<unknown> | undefined {
    if (this.failure) return Promise.reject(this.failure);
    // Two layers report the same commit when a library and its pool are both followed.
    if (this.released || this.confirmedAt > this.lastUsedAt) return undefined;
    const isPlain =
      this.outer === undefined && this.users.size + this.marks.length + this.preparations.size === 0;
    if (isPlain && this.heldNames.length === 0) return undefined;
    return this.check();
  }

  /**
   * Commits, or else rolls back and rejects.
   *
   * @param isFinal False for an error after which the commit may be tried again.
   */
  async commit<T>(
    commit: () => T,
    rollBack: () => unknown,
    isFinal?: (error: unknown) => boolean,
  ): Promise<Awaited<T>> {
    const checking = this.beforeCommit();
    try {
      if (checking) await checking;
    } catch (error) {
      await this.rollBack(rollBack).catch(ignore);
      this.wasRefused = true;
      throw error;
    }
    try {
      const result = await commit();
      await this.end(true);
      return result;
    } catch (error) {
      if (isFinal?.(error) ?? true) await this.end(false);
      throw error;
    }
  }

  /** After a refused commit the owner rolls back too, and most libraries would answer that with an error of their own. */
  async rollBack<T>(rollBack: () => T): Promise<Awaited<T> | undefined> {
    if (this.wasRefused) return undefined;
    try {
      return await rollBack();
    } finally {
      await this.end(false);
    }
  }

  override async end(committed: boolean): Promise<void> {
    await super.end(committed && !this.isAborted);
    if (!committed) return;
    markCommitted(this.outer);
    if (this.byHand) markCommitted(currentScope());
  }

  /** Ends a transaction that has been idle too long. If it had locks, a later commit is refused. */
  abandon(): void {
    if (this.heldNames.length > 0)
      this.failure ??= new LockLostError(
        'The transaction was idle for so long that its locks were released. Retry it.',
      );
    void this.end(false);
  }

  async checkSnapshot(heldNames: readonly HeldName[]): Promise<void> {
    const { firstReadAt } = this;
    if (firstReadAt === Infinity || !heldNames.some(({ lockable }) => lockable.keepsHistory)) return;
    if (!(await this.database.readsSnapshot(this.isolation, this.ask))) return;
    const checked = (this.checked ??= new Set());
    const checks = heldNames.map(async (heldName) => {
      const { lease, lockable } = heldName;
      if (!(await hadOtherHolderSince(firstReadAt, heldName, checked.has(lease)))) return checked.add(lease);
      const detail = `${quote(lockable.name)}: ${STALE_SNAPSHOT}`;
      throw (this.staleness = new StaleSnapshotError(STALE_SNAPSHOT, { detail }));
    });
    await Promise.all(checks);
  }

  async takeOver(hold: Owner): Promise<void> {
    this.users.delete(hold);
    if (hold.kind !== 'hold') return;
    this.failure ??= hold.loss;
    for (const heldName of hold.heldNames) {
      const { client, lockable } = heldName;
      if (
        lockable.mode === 'exclusive' &&
        !this.heldNameFor(client, lockable.key) &&
        !this.isAloneUnder(heldName)
      )
        keep(this, new HeldName(client, lockable, heldName));
    }
    try {
      await this.checkSnapshot(hold.heldNames);
    } catch (error) {
      this.failure ??= error as Error;
      throw error;
    }
  }

  protected override get holdsAround(): Owner[] {
    return [...super.holdsAround, ...[...this.users].filter(({ released }) => !released)];
  }

  protected override finish(committed: boolean): Promise<void> {
    openByHand.delete(this);
    this.onEnd?.();
    if (committed) for (const { lease } of this.heldNames) lease.lastWorkEndedAt = now();
    return super.finish(committed);
  }

  private async check(): Promise<void> {
    await Promise.all([...this.preparations.values()].map((prepare) => prepare()));
    await Promise.all([this.confirm(), this.noteAbort()]);
    this.confirmedAt = now();
  }

  /** After an error that the application caught, PostgreSQL accepts `COMMIT` and rolls back. No library says so. */
  private async noteAbort(): Promise<void> {
    if (this.database.dialect !== 'postgres' || !this.marks.some(({ isAwaited }) => isAwaited)) return;
    try {
      await this.ask?.('SELECT 1');
    } catch {
      this.isAborted = true;
    }
  }

  private moveSavepoint(kind: 'savepoint' | 'release' | 'rollback to', name: string): void {
    const { savepoints } = this;
    if (kind === 'savepoint') return void savepoints.push({ name, position: this.marks.length });
    const index = savepoints.findLastIndex((savepoint) => savepoint.name === name);
    if (index === -1) return;
    if (kind === 'rollback to') this.undoFrom(savepoints[index]!.position);
    savepoints.length = kind === 'release' ? index : index + 1;
  }

  /**
   * Whether the held name re-enters a lock that was held around this transaction when it began, and no other
   * transaction is open under that lock. Keeping it would then guard nothing, and block this transaction's next call.
   */
  private isAloneUnder({ client, lockable, parent }: HeldName): boolean {
    const isUnder = (scope: Scope | undefined): boolean =>
      ownersIn(scope).some((owner) => owner.heldNameFor(client, lockable.key));
    const hasSibling = [...openByHand].some(
      (other) => other !== this && isUnder((other as FollowedTransaction).outer),
    );
    return parent !== undefined && isUnder(this.outer) && !hasSibling;
  }
}

// As much of SQL as following a transaction takes. Statements are only read, never changed.

export type Dialect = 'postgres' | 'mysql' | 'mongodb';

export type Statement =
  | { kind: 'begin'; takesSnapshot: boolean }
  | { kind: 'commit' | 'rollback'; chains: boolean }
  | { kind: 'savepoint' | 'release' | 'rollback to'; name: string }
  | { kind: 'setting' | 'read' | 'write' };

const LEADING_COMMENTS = /^(?:\s|\(|\/\*[^]*?\*\/|(?:--|#).*)+/;
const SAVEPOINT =
  /^(savepoint|release|rollback(?:\s+(?:work|transaction))?\s+to)\s+(?:savepoint\s+)?["`[]?([^\s;"`\]]+)/i;
const BEGIN = /^(?:begin(?!\s+not\s+atomic)|start\s+transaction)\b/i;
const END = /^(?:(commit|end)|rollback|abort)\b(?!\s+prepared)/i;
/** One text can hold several statements. */
const ENDS_LAST = /;\s*(?:(commit)|rollback)\s*;?\s*$/i;
const TAIL_LENGTH = 40;

export function parse(sql: string): Statement {
  const text = sql.replace(LEADING_COMMENTS, '');
  const endsLast = ENDS_LAST.exec(text.slice(-TAIL_LENGTH));
  if (!endsLast && /^select\b/i.test(text)) return { kind: 'read' };

  const [, verb, name] = SAVEPOINT.exec(text) ?? [];
  if (verb !== undefined && !endsLast) {
    const kind = /^rollback/i.test(verb) ? 'rollback to' : (verb.toLowerCase() as 'savepoint' | 'release');
    return { kind, name: name!.toLowerCase() };
  }
  const end = endsLast ?? END.exec(text);
  if (end)
    return { kind: end[1] ? 'commit' : 'rollback', chains: /^\w+(\s+\w+)?\s+and\s+chain\b/i.test(text) };
  if (BEGIN.test(text))
    return { kind: 'begin', takesSnapshot: /consistent\s+snapshot|\bselect\b/i.test(text) };
  return { kind: /^(?:set|show|lock|pragma)\b/i.test(text) ? 'setting' : 'write' };
}

/** The isolation level that a `BEGIN` or a `SET` asks for. */
export function isolationIn(sql: string): string | undefined {
  return /isolation\s+level\s+(serializable|\w+\s+\w+)/i.exec(sql)?.[1];
}

/** PostgreSQL and MongoDB take the snapshot at the first statement of any kind, MySQL at the first that reads a table. */
export function takesSnapshot(dialect: Dialect | undefined, sql: string): boolean {
  return dialect !== 'mysql' || (/\bselect\b/i.test(sql) && /\bfrom\b/i.test(sql)) || /\bcall\b/i.test(sql);
}

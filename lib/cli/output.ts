import ms from 'ms';
import type { Holder } from '../diagnosis/holders.js';
import type { LockInfo } from '../primitives/inspection/inspection.js';
import type { Finding } from './check.js';

/** What a terminal acts on or hides: controls, direction marks and line separators. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** The escapes are JSON's, so a JSON document keeps its meaning. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) =>
    character
      .split('')
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
      .join(''),
  );
}

/** An infinite TTL becomes null. */
export function toJson(value: unknown): string {
  return printable(JSON.stringify(value));
}

export function describeFindings(findings: Finding[]): string {
  const rows = findings.flatMap(({ check, status, detail, fix }) => [
    [check, status, detail],
    ...(fix === undefined ? [] : [['', '', `Fix: ${fix}`]]),
  ]);
  return table(['CHECK', 'RESULT', 'DETAIL'], rows);
}

export function describeLocks(locks: LockInfo[]): string {
  return locks.length === 0 ? 'No locks are held.' : summary(locks);
}

export function describeLock(lock: LockInfo): string {
  const holders = lock.holders.map(({ client, host, pid, age, id }) => [
    client,
    host,
    pid,
    duration(age),
    id,
  ]);
  const waiters = lock.waiters.map(({ mode, host, pid }) => [mode, host, pid]);
  return [
    summary([lock]),
    ...(holders.length > 0 ? [table(['HOLDER', 'HOST', 'PID', 'AGE', 'ID'], holders)] : []),
    ...(waiters.length > 0 ? [table(['WAITER', 'HOST', 'PID'], waiters)] : []),
  ].join('\n\n');
}

function summary(locks: LockInfo[]): string {
  return table(
    ['NAME', 'MODE', 'TTL', 'HELD BY', 'AGE', 'WAITING'],
    locks.map(({ name, mode, ttl, holders, waiting }) => [
      name,
      mode,
      mode === 'free' ? null : duration(ttl),
      nameHolders(holders),
      duration(holders[0]?.age ?? null),
      waiting,
    ]),
  );
}

function nameHolders([oldest, ...others]: Holder[]): string | null {
  if (oldest === undefined) return null;
  const name = oldest.host === null ? oldest.client : `${oldest.host} pid ${oldest.pid}`;
  return others.length === 0 ? name : `${name} and ${others.length} more`;
}

function duration(millis: number | null): string | null {
  if (millis === null) return null;
  return millis === Infinity ? 'none' : ms(millis);
}

function table(header: string[], rows: (string | number | null)[][]): string {
  const cells = [header, ...rows].map((row) => row.map((cell) => printable(String(cell ?? '-'))));
  const widths = header.map((_, column) =>
    cells.reduce((width, row) => Math.max(width, row[column]!.length), 0),
  );
  return cells
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column]!))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}

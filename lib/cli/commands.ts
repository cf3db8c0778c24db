import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RedissonClient } from '../client.js';
import { quote, RedisUnavailableError } from '../core/errors.js';
import type { LockInfo } from '../primitives/inspection/inspection.js';
import { check } from './check.js';
import type { CommandLine } from './command-line.js';
import { describeFindings, describeLock, describeLocks, printable, toJson } from './output.js';

const WATCH_INTERVAL = 1000;

export async function run(client: RedissonClient, commandLine: CommandLine): Promise<void> {
  const { command, name, json, yes, prefix } = commandLine;
  // Under the wrong prefix, a held lock looks free.
  const hint = prefix === '' ? '\nIf the app sets keyPrefix, give it with --prefix.' : '';
  if (command === 'check') {
    const findings = await check(client, commandLine);
    if (findings.some(({ status }) => status === 'fail')) process.exitCode = 1;
    return console.log(json ? toJson(findings) : describeFindings(findings));
  }
  if (command === 'unlock') {
    const unlocked = await unlock(client, name, yes);
    const outcome = unlocked ? `Unlocked ${quote(name)}.` : `${quote(name)} is not locked.`;
    return console.log(json ? toJson({ name, unlocked }) : outcome + (unlocked ? '' : hint));
  }
  const render = async (): Promise<string> => {
    if (command === 'locks') return (json ? toJson : describeLocks)(await client.listLocks());
    const lock = await client.inspect(name);
    return json ? toJson(lock) : describeLock(lock) + (lock.mode === 'free' ? hint : '');
  };
  console.log(await render());
  if (commandLine.watch) await watch(render, json);
}

/** Carries on through an outage, which is when an operator is most likely to be watching. */
async function watch(render: () => Promise<string>, json: boolean): Promise<never> {
  for (;;) {
    await sleep(WATCH_INTERVAL);
    try {
      const text = await render();
      if (!json) console.clear();
      console.log(json ? text : `\n${text}`);
    } catch (error) {
      if (!(error instanceof RedisUnavailableError)) throw error;
      console.error(printable(error.detail));
    }
  }
}

async function unlock(client: RedissonClient, name: string, yes: boolean): Promise<boolean> {
  const lock = await client.inspect(name);
  if (lock.mode === 'free') return false;
  // Any string or hash counts as held, so a mistyped name could otherwise delete the app's data.
  if (lock.holders.every((holder) => holder.client === 'other') && lock.holders.length > 0) {
    throw new Error(
      `${quote(name)} is not a Redisson lock and may be ordinary data, so it was left alone. If it is another library's lock, remove it with DEL.`,
    );
  }
  if (!yes) {
    console.error(describeLock(lock));
    if (!(await confirm(`\nIts holders may still be working. Unlock ${quote(name)}? [y/N] `))) {
      throw new Error('Not unlocked. Answer yes, or pass --yes.');
    }
    if (hasNewHolder(lock, await client.inspect(name))) {
      throw new Error('Not unlocked: the lock has a new holder since the question was asked.');
    }
  }
  return client.getLock(name).forceUnlock();
}

function hasNewHolder(before: LockInfo, after: LockInfo): boolean {
  return after.holders.some(({ id }) => !before.holders.some((holder) => holder.id === id));
}

/** The end of the input is a no. */
async function confirm(question: string): Promise<boolean> {
  process.stderr.write(question);
  try {
    for await (const answer of createInterface({ input: process.stdin }))
      return /^y(es)?$/i.test(answer.trim());
    return false;
  } finally {
    process.stdin.destroy();
  }
}

// Who does what, and in which order. Each move waits for the one before, so no race is left to luck.
import { setTimeout as sleep } from 'node:timers/promises';
import { IN_MEMORY, REFUSED, stepNow } from '../actors/step.js';
import { movesOf } from './judgement.js';
import type { Stage } from './stage.js';

/** Makes a stall long enough to see on the timeline. No outcome depends on it. */
const STALL_MS = 200;

/** A near cache keeps no copy until its process has a lease, which the first read asks for. */
const LEASE_DELAY_MS = 150;
const MAX_WARMING_READS = 20;

export type Schedule = (stage: Stage) => Promise<void>;

/** Writer 1 goes on once Writer 2 has finished, or has to wait. */
export async function slowWriter(stage: Stage): Promise<void> {
  const finishFirst = await stage.start('Writer 1', 'A', { price: 20, stall: true, until: 'stall' });
  const finishSecond = await stage.start('Writer 2', 'B', { price: 30, until: ['wait', 'cache-wait'] });
  await sleep(STALL_MS);
  await Promise.all([finishFirst(), finishSecond()]);
  await stage.play('Reader', 'B');
}

export async function slowReader(stage: Stage, { withCompany = false } = {}): Promise<void> {
  const finishReader = await stage.start('Reader 1', 'A', { stall: true, until: 'stall' });
  if (withCompany) await stage.play('Reader 2', 'B');
  const finishWriter = await stage.start('Writer', 'B', { price: 20, until: 'wait' });
  await sleep(STALL_MS);
  await Promise.all([finishReader(), finishWriter()]);
  await stage.play('Reader 2', 'B');
}

export async function writeThenExpire(stage: Stage): Promise<void> {
  await stage.play('Reader 1', 'A');
  await stage.play('Writer', 'B', { price: 20 });
  await stage.play('Reader 2', 'A');
  await expiry(stage);
  await stage.play('Reader 2', 'A');
}

export async function readDuringOutage(stage: Stage): Promise<void> {
  await stage.play('Reader 1', 'A');
  stage.meanwhile.push(stepNow('outage'));
  await expiry(stage);
  await stage.play('Reader 2', 'B', { isDatabaseDown: true });
}

async function expiry(stage: Stage): Promise<void> {
  while (await stage.isCached()) await sleep(20);
  stage.meanwhile.push(stepNow('expire'));
}

export async function stampede(stage: Stage): Promise<void> {
  const crowd = { calls: 100, stall: true, until: 'miss' } as const;
  const finishes = await Promise.all([
    stage.start('Readers 1–100', 'A', crowd),
    stage.start('Readers 101–200', 'B', crowd),
  ]);
  await sleep(STALL_MS);
  await Promise.all(finishes.map((finish) => finish()));
}

export async function readBeforeCommit(stage: Stage): Promise<void> {
  const finishWriter = await stage.start('Writer', 'A', {
    price: 20,
    stall: 'before-commit',
    until: 'stall',
  });
  await stage.play('Reader 1', 'B');
  await sleep(STALL_MS);
  await finishWriter();
  await stage.play('Reader 2', 'B');
}

export async function listThenWrite(stage: Stage): Promise<void> {
  await stage.play('Reader 1', 'A', { method: 'list' });
  await stage.play('Writer', 'B', { price: 20 });
  await stage.play('Reader 2', 'A', { method: 'list' });
}

export async function copyThenWrite(stage: Stage): Promise<void> {
  const hasCopy = (): boolean => movesOf(stage.lanes, 'hit').some(({ note }) => note === IN_MEMORY);
  for (let reads = 0; reads < MAX_WARMING_READS && !hasCopy(); reads++) {
    if (reads > 0) await sleep(LEASE_DELAY_MS);
    await stage.play('Reader 1', 'A');
  }
  await stage.play('Writer', 'B', { price: 20 });
  await stage.play('Reader 2', 'A');
}

export async function buyBeforeCommit(stage: Stage): Promise<void> {
  const method = 'buy';
  const finishFirst = await stage.start('Buyer 1', 'A', { method, stall: 'before-commit', until: 'stall' });
  const finishSecond = await stage.start('Buyer 2', 'B', { method, until: ['wait', 'count'] });
  await sleep(STALL_MS);
  await Promise.all([finishFirst(), finishSecond()]);
}

export async function frozenWriter(stage: Stage): Promise<void> {
  const finishFirst = await stage.start('Writer 1', 'A', {
    price: 20,
    stall: 'before-write',
    until: 'stall',
  });
  await stage.play('Writer 2', 'B', { price: 30 });
  await finishFirst();
}

export async function killedWriter(stage: Stage): Promise<void> {
  const kill = await stage.startDoomed('Writer 1', { price: 20, stall: 'before-write', until: 'stall' });
  const finishSecond = await stage.start('Writer 2', 'B', { price: 30, until: 'wait' });
  await sleep(STALL_MS);
  await kill();
  await finishSecond();
}

export async function deliverTwice(stage: Stage): Promise<void> {
  const method = 'onPaid';
  const finishFirst = await stage.start('Delivery 1', 'A', { method, stall: true, until: 'stall' });
  const finishSecond = await stage.start('Delivery 2', 'B', { method, until: 'wait' });
  await sleep(STALL_MS);
  await Promise.all([finishFirst(), finishSecond()]);
}

/** The browser sends its second request again if that was refused. */
export async function submitTwice(stage: Stage): Promise<void> {
  const method = 'submit';
  const finishFirst = await stage.start('Press 1', 'A', { method, stall: true, until: 'stall' });
  await stage.play('Press 2', 'B', { method });
  await sleep(STALL_MS);
  await finishFirst();
  if (movesOf(stage.lanes, 'answer')[0]?.note === REFUSED) await stage.play('Press 2', 'B', { method });
}

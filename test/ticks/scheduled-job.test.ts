import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it, jest } from '@jest/globals';
import { ScheduledJob } from '../../lib/nest/schedule/scheduled-job.js';
import { every } from '../../lib/nest/schedule/timetable.js';
import type { Ticks } from '../../lib/primitives/ticks/ticks.js';
import { freezeUntil } from '../locks/helpers.js';

it('makes up for a blocked event loop, in whichever order Node then runs the timers', async () => {
  const run = jest.fn(async (ticks: number[]) => ticks);
  const job = new ScheduledJob({ ...every(300), lag: 0 }, { run } as unknown as Ticks);
  const callAt = (time: number) => job.call(time, async () => [time]);

  // Both calls set a timer of 800 ms. Node files the second under the time of the first, ahead of the scheduler's.
  void callAt(300);
  await sleep(600);
  void callAt(600);
  const late = new Promise((resolve) => setTimeout(() => resolve(callAt(1500)), 300));
  freezeUntil(performance.now() + 900);
  expect(await late).toEqual([900, 1200, 1500]);
});

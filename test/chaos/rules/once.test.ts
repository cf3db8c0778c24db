import { expect, test } from '@jest/globals';
import type { History } from '../history.js';
import { once, ticks } from './once.js';

const by = 'worker';
const faults = (history: History) => [...once(history), ...ticks(history)].map(({ message }) => message);
const runsAt = (...times: number[]) => times.map((at) => ({ by, name: 'event', at }));
const duplicate = [{ by, name: 'event', from: 10, until: 20 }];
const announced = [1, 2, 2].map((tick) => ({ by, tick }));

test.each<[History, string[]]>([
  [{ duplicate, run: runsAt(5, 15) }, []],
  [{ duplicate, run: runsAt(5, 25) }, ['event ran again after it was recorded']],
  [{ duplicate }, ['event was answered without a run']],
  [{ announced, tickRun: runsAt(1, 2) }, []],
  [{ announced, tickRun: runsAt(1, 2, 3) }, ['A tick ran twice']],
  [{ announced, tickRun: runsAt(1) }, ['A tick never ran']],
])('history %# has the faults that it should', (history, expected) => {
  expect(faults(history)).toEqual(expected);
});

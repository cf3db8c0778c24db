import { parentPort, workerData } from 'node:worker_threads';
import { now } from './probes.mjs';

const { armed, due } = workerData;
const neverNotified = new Int32Array(new SharedArrayBuffer(4));

for (;;) {
  while (Atomics.exchange(armed, 0, 0) === 0) Atomics.wait(armed, 0, 0);
  Atomics.wait(neverNotified, 0, 0, due[0] - now());
  parentPort.postMessage(null);
}

// Measurements taken inside a contender's process.
import { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

/** Milliseconds on the machine's monotonic clock, which all its processes share. */
export const now = () => Number(process.hrtime.bigint()) / 1e6;

export function heapBytes() {
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}

/**
 * Counts the commands that this process writes to its sockets, whichever Redis client it uses.
 * Redis's own counters include calls inside scripts, and MONITOR would slow the server.
 */
export async function commandsPerSecond(milliseconds) {
  let commands = 0;
  const inherited = Object.getPrototypeOf(Socket.prototype);
  Socket.prototype.write = function (chunk, ...rest) {
    commands += String(chunk).match(/\*\d+\r\n/g)?.length ?? 0;
    return inherited.write.call(this, chunk, ...rest);
  };
  const start = now();
  await sleep(milliseconds);
  delete Socket.prototype.write;
  return (commands * 1000) / (now() - start);
}

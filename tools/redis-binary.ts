import { symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { cachedBinary, type Distribution, onPath } from './binaries.js';

const REDIS: Distribution = {
  title: 'Redis',
  program: 'redis-server',
  byHand: { brew: 'redis', apt: 'redis-server' },
  condaPackage: 'redis-server',
  debianPackage: 'redis-tools',
  async debianPrograms(folder) {
    // Debian ships one program, which acts as the server when it is called by that name.
    await symlink('redis-check-rdb', join(folder, 'usr/bin/redis-server'));
    return ['usr/bin/redis-server'];
  },
};

/** The server to run: the one REDIS_SERVER names, else one on PATH, else a private copy that is fetched once. */
export async function findRedisBinary(): Promise<string> {
  return process.env.REDIS_SERVER || onPath('redis-server') || onPath('valkey-server') || cachedBinary(REDIS);
}

/** The oldest supported version, for tests of an upgrade. Debian no longer has it. */
export function findOldestRedisBinary(): Promise<string> {
  return cachedBinary({
    title: 'Redis-6.2',
    program: 'redis-server',
    byHand: { brew: 'micromamba' },
    condaPackage: 'redis-server=6.2',
  });
}

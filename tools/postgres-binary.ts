import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { cachedBinary, type Distribution, onPath } from './binaries.js';

const DEBIAN_VERSIONS = 'usr/lib/postgresql';

const POSTGRES: Distribution = {
  title: 'PostgreSQL',
  program: 'postgres',
  byHand: { brew: 'postgresql', apt: 'postgresql' },
  condaPackage: 'postgresql',
  // The package that holds the server has its version in its name.
  debianPackage: '^postgresql-[0-9]+$',
  async debianPrograms(folder) {
    const programs = await debianFolderIn(folder);
    return programs === undefined ? [] : [join(programs, 'postgres'), join(programs, 'initdb')];
  },
};

/**
 * The server to run, with `initdb` beside it: the one POSTGRES_SERVER names, else an installed one, else a private copy
 * that is fetched once.
 */
export async function findPostgresBinary(cacheHome?: string): Promise<string> {
  const named = process.env.POSTGRES_SERVER || onPath('postgres');
  if (named) return named;
  const installed = await debianFolderIn('/');
  return installed ? join('/', installed, 'postgres') : cachedBinary(POSTGRES, cacheHome);
}

/** Debian keeps each version's programs in a folder of their own, off PATH. This is the latest with a server. */
async function debianFolderIn(root: string): Promise<string | undefined> {
  const versions = await readdir(join(root, DEBIAN_VERSIONS)).catch(() => []);
  return versions
    .sort((a, b) => Number(b) - Number(a))
    .map((version) => join(DEBIAN_VERSIONS, version, 'bin'))
    .find((folder) => existsSync(join(root, folder, 'postgres')));
}

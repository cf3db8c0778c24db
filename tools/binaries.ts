import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { chmod, mkdir, mkdtemp, readdir, rm, symlink, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, delimiter, join } from 'node:path';
import { promisify } from 'node:util';

const run = promisify(execFile);

/** A server as the package managers know it. */
export interface Distribution {
  /** For messages. In lower case, it names the folder in the cache. */
  readonly title: string;
  readonly program: string;
  /** The packages that a person would install, should fetching fail. */
  readonly byHand: { readonly brew: string; readonly apt?: string };
  readonly condaPackage: string;
  /** Left out if Debian has none. */
  readonly debianPackage?: string;
  /** Given the folder that Debian's packages were unpacked into, the paths in it of the programs to offer. */
  readonly debianPrograms?: (folder: string) => Promise<string[]>;
}

/** Each leaves the working programs in `bin/` of the given folder and changes nothing outside it. */
const packageManagers = { 'apt-get': fetchWithApt, micromamba: fetchWithMicromamba };

export function onPath(program: string): string | undefined {
  const folders = process.env.PATH?.split(delimiter) ?? [];
  return folders.map((folder) => join(folder, program)).find((file) => existsSync(file));
}

/** A private copy of the server, which is fetched once and needs no root. */
export async function cachedBinary(
  distribution: Distribution,
  cacheHome = process.env.XDG_CACHE_HOME || join(homedir(), '.cache'),
): Promise<string> {
  const { title, program, byHand } = distribution;
  const cache = join(cacheHome, 'nestjs-redisson');
  const current = join(cache, title.toLowerCase());
  const binary = join(current, 'bin', program);
  const failures: string[] = [];

  for (const [manager, fetchInto] of Object.entries(packageManagers)) {
    if (existsSync(binary) || !onPath(manager)) continue;
    if (manager === 'apt-get' && distribution.debianPackage === undefined) continue;
    process.stderr.write(`No ${title} on PATH: fetching one with ${manager} into ${cache}\n`);
    await mkdir(cache, { recursive: true });
    const folder = await mkdtemp(`${current}-`);
    try {
      // The server may run as another user.
      await chmod(folder, 0o755);
      await fetchInto(folder, distribution);
      await run(join(folder, 'bin', program), ['--version']);
      // The link publishes a finished copy in one step. Of several processes fetching at once, the first wins.
      await symlink(basename(folder), current);
    } catch (error) {
      failures.push(`${manager} failed: ${(error as Error).message.trim()}`);
      await rm(folder, { recursive: true, force: true });
    }
  }
  if (existsSync(binary)) return binary;

  const onLinux = byHand.apt
    ? `sudo apt-get install ${byHand.apt}`
    : `conda install -c conda-forge ${distribution.condaPackage}`;
  const install = process.platform === 'darwin' ? `brew install ${byHand.brew}` : onLinux;
  const advice = `No ${title} server is on PATH and none could be fetched. Install one with: ${install}`;
  throw new Error([advice, ...failures].join('\n'));
}

async function fetchWithApt(folder: string, { debianPackage, debianPrograms }: Distribution): Promise<void> {
  const work = join(folder, 'apt');
  const archives = join(work, 'archives');
  const config = join(work, 'apt.conf');
  await mkdir(join(work, 'lists/partial'), { recursive: true });
  await mkdir(join(archives, 'partial'), { recursive: true });
  // Private lists need no root, and the system's may be empty or stale. The hooks would write to system folders.
  await writeFile(
    config,
    `Dir::State::Lists "${work}/lists";
     Dir::Cache "${work}";
     Dir::Cache::Archives "${archives}";
     Debug::NoLocking "true";
     #clear APT::Update::Post-Invoke;
     #clear APT::Update::Post-Invoke-Success;
    `,
  );
  // One broken source fails the update, yet the others may well have the package.
  await run('apt-get', ['-c', config, 'update']).catch((error: Error) => process.stderr.write(error.message));
  const download = ['install', '--download-only', '--reinstall', '--no-install-recommends', '--yes'];
  await run('apt-get', ['-c', config, ...download, debianPackage!]);
  for (const file of await readdir(archives)) {
    if (file.endsWith('.deb')) await run('dpkg', ['-x', join(archives, file), folder]);
  }
  await rm(work, { recursive: true });

  await mkdir(join(folder, 'bin'), { recursive: true });
  for (const program of await debianPrograms!(folder)) {
    await writeFile(
      join(folder, 'bin', basename(program)),
      `#!/bin/sh
root="\${0%/*}/.."
for libraries in "$root"/usr/lib/*-linux-* "$root"/lib/*-linux-*; do
  export LD_LIBRARY_PATH="$libraries\${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
exec "$root/${program}" "$@"
`,
      { mode: 0o755 },
    );
  }
}

async function fetchWithMicromamba(folder: string, { condaPackage }: Distribution): Promise<void> {
  const channel = ['--override-channels', '-c', 'conda-forge'];
  const places = ['--root-prefix', join(folder, 'mamba'), '--prefix', join(folder, 'env')];
  await run('micromamba', ['create', '--yes', '--quiet', ...places, ...channel, condaPackage]);
  await symlink('env/bin', join(folder, 'bin'));
}

import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rm, symlink, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, delimiter, join } from 'node:path';
import { promisify } from 'node:util';

const run = promisify(execFile);

/** Each leaves a working `bin/redis-server` in the given folder and changes nothing outside it. */
const packageManagers = { 'apt-get': fetchWithApt, micromamba: fetchWithMicromamba };

/** The server to run: the one REDIS_SERVER names, else one on PATH, else a private copy that is fetched once. */
export async function findRedisBinary(): Promise<string> {
  return process.env.REDIS_SERVER || onPath('redis-server') || onPath('valkey-server') || cachedBinary();
}

function onPath(program: string): string | undefined {
  const folders = process.env.PATH?.split(delimiter) ?? [];
  return folders.map((folder) => join(folder, program)).find((file) => existsSync(file));
}

async function cachedBinary(): Promise<string> {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'nestjs-redisson');
  const current = join(cache, 'redis');
  const binary = join(current, 'bin/redis-server');
  const failures: string[] = [];

  for (const [manager, fetchInto] of Object.entries(packageManagers)) {
    if (existsSync(binary) || !onPath(manager)) continue;
    process.stderr.write(`No Redis on PATH: fetching one with ${manager} into ${cache}\n`);
    await mkdir(cache, { recursive: true });
    const folder = await mkdtemp(`${current}-`);
    try {
      await fetchInto(folder);
      await run(join(folder, 'bin/redis-server'), ['--version']);
      // The link publishes a finished copy in one step. Of several processes fetching at once, the first wins.
      await symlink(basename(folder), current);
    } catch (error) {
      failures.push(`${manager} failed: ${(error as Error).message.trim()}`);
      await rm(folder, { recursive: true, force: true });
    }
  }
  if (existsSync(binary)) return binary;

  const install = process.platform === 'darwin' ? 'brew install redis' : 'sudo apt-get install redis-server';
  throw new Error(
    [`No Redis server is on PATH and none could be fetched. Install one with: ${install}`, ...failures].join(
      '\n',
    ),
  );
}

async function fetchWithApt(folder: string): Promise<void> {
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
  await run('apt-get', ['-c', config, ...download, 'redis-tools']);
  for (const file of await readdir(archives)) {
    if (file.endsWith('.deb')) await run('dpkg', ['-x', join(archives, file), folder]);
  }
  await rm(work, { recursive: true });

  // Debian ships one program, which acts as the server when it is called by that name.
  await symlink('redis-check-rdb', join(folder, 'usr/bin/redis-server'));
  await mkdir(join(folder, 'bin'), { recursive: true });
  await writeFile(
    join(folder, 'bin/redis-server'),
    `#!/bin/sh
root="\${0%/*}/.."
for libraries in "$root"/usr/lib/*-linux-* "$root"/lib/*-linux-*; do
  export LD_LIBRARY_PATH="$libraries\${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
exec "$root/usr/bin/redis-server" "$@"
`,
    { mode: 0o755 },
  );
}

async function fetchWithMicromamba(folder: string): Promise<void> {
  const channel = ['--override-channels', '-c', 'conda-forge'];
  const places = ['--root-prefix', join(folder, 'mamba'), '--prefix', join(folder, 'env')];
  await run('micromamba', ['create', '--yes', '--quiet', ...places, ...channel, 'redis-server']);
  await symlink('env/bin', join(folder, 'bin'));
}

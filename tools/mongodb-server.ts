import { cachedBinary, type Distribution, onPath } from './binaries.js';
import { HOST, type ServerProcess, startServer } from './server-process.js';

const MONGODB: Distribution = {
  title: 'MongoDB',
  program: 'mongod',
  byHand: { brew: 'mongodb/brew/mongodb-community' },
  condaPackage: 'mongodb=7.0',
};

/**
 * Starts a private, empty server on loopback that ends, at the latest, with this process. Transactions need a
 * replica set, so it is the only member of one, and serves once a client has sent it `replSetInitiate`.
 */
export async function startMongod(): Promise<ServerProcess> {
  return startServer({
    binary: onPath('mongod') ?? (await cachedBinary(MONGODB)),
    prepare: async (folder, port) => [
      `--dbpath=${folder}`,
      `--bind_ip=${HOST}`,
      `--port=${port}`,
      '--nounixsocket',
      '--replSet=test',
      '--wiredTigerCacheSizeGB=0.25',
    ],
    ready: /Waiting for connections/,
    signal: 'KILL',
  });
}

// Each starts a private server on loopback and gives `{ address, version, stop() }`.
// None waits for a disk, and only the first two have a replica.
import { mariadb } from './mariadb.mjs';
import { postgres } from './postgres.mjs';
import { replicated, replicatedAfar } from './replicated.mjs';
import { zookeeper } from './zookeeper.mjs';

export const STORES = { replicated, replicatedAfar, postgres, mariadb, zookeeper };

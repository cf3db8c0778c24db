// Each starts a private server on loopback and gives `{ address, version, stop() }`.
// Like the benchmark's Redis, none of them waits for a disk or a replica.
import { mariadb } from './mariadb.mjs';
import { postgres } from './postgres.mjs';
import { zookeeper } from './zookeeper.mjs';

export const STORES = { postgres, mariadb, zookeeper };

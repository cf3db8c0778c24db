// Each starts a private server on loopback and gives `{ address, version, stop() }`.
// None waits for a disk, and only `replicated` has a replica.
import { mariadb } from './mariadb.mjs';
import { postgres } from './postgres.mjs';
import { replicated } from './replicated.mjs';
import { zookeeper } from './zookeeper.mjs';

export const STORES = { replicated, postgres, mariadb, zookeeper };

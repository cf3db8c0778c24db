// Each starts a private server on loopback and gives `{ address, version, stop() }`.
// Like the benchmark's Redis, none of them waits for a disk or a replica.
import { postgres } from './postgres.mjs';

export const STORES = { postgres };

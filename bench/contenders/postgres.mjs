import pg from 'pg';

// Named, so that each connection plans them once. A session's lock needs no BEGIN, which saves a round trip.
const LOCK = { name: 'lock', text: 'SELECT pg_advisory_lock(hashtextextended($1, 0))' };
const UNLOCK = { name: 'unlock', text: 'SELECT pg_advisory_unlock(hashtextextended($1, 0))' };

export function open(address, { connections }) {
  const pool = new pg.Pool({ ...address, max: connections, idleTimeoutMillis: 0 });
  return {
    async withLock(name, body) {
      const session = await pool.connect();
      await session.query({ ...LOCK, values: [name] });
      try {
        return await body();
      } finally {
        await session.query({ ...UNLOCK, values: [name] });
        session.release();
      }
    },
  };
}

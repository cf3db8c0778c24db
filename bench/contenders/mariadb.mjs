import { createPool } from 'mariadb';

export function open(address, { connections }) {
  const pool = createPool({
    ...address,
    connectionLimit: connections,
    // Each saves a round trip: BEGIN, the pool's own ROLLBACK, and its ping of a connection that was idle.
    initSql: 'SET autocommit = 0',
    noControlAfterUse: true,
    minDelayValidation: 60_000,
  });

  // An application's row exists before it is locked. Here a name's first use in a process adds it.
  const rows = new Map();
  async function addRow(name) {
    const session = await pool.getConnection();
    // A plain read waits for no lock, where an INSERT would wait for the row's holder.
    const found = await session.query('SELECT 1 FROM locks WHERE name = ?', [name]);
    if (found.length === 0)
      await session.query('INSERT INTO locks VALUES (?) ON DUPLICATE KEY UPDATE name = name', [name]);
    await session.commit();
    await session.release();
  }

  return {
    async withLock(name, body) {
      if (!rows.has(name)) rows.set(name, addRow(name));
      await rows.get(name);
      const session = await pool.getConnection();
      await session.execute('SELECT 1 FROM locks WHERE name = ? FOR UPDATE', [name]);
      try {
        return await body();
      } finally {
        await session.commit();
        await session.release();
      }
    },
  };
}

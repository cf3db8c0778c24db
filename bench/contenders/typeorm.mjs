import { DataSource } from 'typeorm';
import { RedissonModule } from '../../dist/esm/index.js';
// The copy of Nest that the library itself loads. A bare import would find the one that murlock installs.
import { NestFactory } from '../../node_modules/@nestjs/core/index.js';
import { urlOf } from './connect.mjs';

export async function open({ user: username, ...address }, { isFollowed, redisAddress }) {
  const source = await new DataSource({ type: 'postgres', username, ...address }).initialize();
  const table = `counters_${process.pid}`;
  await source.query(`CREATE TABLE ${table} AS SELECT 0 AS id, 0 AS value`);
  await source.query(`ALTER TABLE ${table} ADD PRIMARY KEY (id)`);
  await NestFactory.createApplicationContext(
    {
      module: class BenchModule {},
      imports: isFollowed ? [RedissonModule.forRoot({ url: urlOf(redisAddress) })] : [],
      providers: [{ provide: DataSource, useValue: source }],
    },
    { logger: ['error'] },
  );
  return {
    transaction: (id) =>
      source.transaction(async (manager) => {
        const [{ value }] = await manager.query(`SELECT value FROM ${table} WHERE id = $1`, [id]);
        await manager.query(`UPDATE ${table} SET value = $2 WHERE id = $1`, [id, value + 1]);
      }),
  };
}

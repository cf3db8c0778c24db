import { MongoClient } from 'mongodb';
import { startMongod } from '../../tools/mongodb-server.js';
import { HOST } from '../../tools/server-process.js';
import { until } from '../support/until.js';

/** A private MongoDB that is ready for transactions. Its URL names the empty database `app`. */
export async function startMongoDb() {
  const server = await startMongod();
  const host = `${HOST}:${server.port}`;
  const url = `mongodb://${host}/app?directConnection=true`;
  const client = new MongoClient(url);
  const admin = client.db('admin');
  await admin.command({ replSetInitiate: { _id: 'test', members: [{ _id: 0, host }] } });
  await until(async () => (await admin.command({ hello: 1 })).isWritablePrimary, { timeout: 60_000 });
  await client.close();
  return { ...server, url };
}

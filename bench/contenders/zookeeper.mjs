// ZooKeeper's lock recipe: each waiter adds an ephemeral, numbered node and watches only the one before its own.
import { once } from 'node:events';
import { promisify } from 'node:util';
import zookeeper from 'node-zookeeper-client';

const { CreateMode, Exception } = zookeeper;

// The shortest that a server with the usual tick of 2 s allows.
const SESSION_TIMEOUT = 4000;

export async function open({ host, port }) {
  const client = zookeeper.createClient(`${host}:${port}`, { sessionTimeout: SESSION_TIMEOUT });
  client.connect();
  await once(client, 'connected');
  const [create, getChildren, mkdirp, remove] = ['create', 'getChildren', 'mkdirp', 'remove'].map((method) =>
    promisify(client[method].bind(client)),
  );
  const folders = new Map();

  // Unlike `exists`, `getData` leaves no watch on a node that is already gone.
  const untilGone = (path) =>
    new Promise((resolve, reject) => {
      client.getData(
        path,
        (_event) => resolve(),
        (error) => {
          if (error?.getCode() === Exception.NO_NODE) resolve();
          else if (error) reject(error);
        },
      );
    });

  async function untilFirst(folder, own) {
    for (;;) {
      const queue = (await getChildren(folder)).map((child) => `${folder}/${child}`).sort();
      if (queue[0] === own) return;
      if (!queue.includes(own)) throw new Error('the ZooKeeper session has expired');
      await untilGone(queue[queue.indexOf(own) - 1]);
    }
  }

  return {
    close: () => client.close(),
    async withLock(name, body) {
      const folder = `/${name}`;
      if (!folders.has(name)) folders.set(name, mkdirp(folder));
      await folders.get(name);
      const own = await create(`${folder}/lock-`, CreateMode.EPHEMERAL_SEQUENTIAL);
      try {
        await untilFirst(folder, own);
        return await body();
      } finally {
        await remove(own, -1);
      }
    },
  };
}

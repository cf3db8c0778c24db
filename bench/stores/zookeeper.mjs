import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { HOST, startServer } from '../../build/tools/server-process.js';
import { open } from '../contenders/zookeeper.mjs';
import { repeat } from '../workloads/shared.mjs';

const WARM_UP_SECONDS = 4;

// The first names its dependencies itself. The second writes the log that tells when the server is ready.
const DEBIAN_JARS = ['/usr/share/java/zookeeper.jar', '/usr/share/java/slf4j-simple.jar'];

/** Behind the proxy the JVM would see too few requests ever to compile its code. */
async function warmUp(address) {
  const client = await open(address);
  await repeat(32, WARM_UP_SECONDS, (task) => client.withLock(`warm-up:${task % 16}`, async () => {}));
  client.close();
}

export async function zookeeper() {
  const named = process.env.ZOOKEEPER_CLASSPATH;
  if (!named && !DEBIAN_JARS.every((jar) => existsSync(jar))) {
    throw new Error(
      "install Debian's libzookeeper-java and default-jre-headless, or set ZOOKEEPER_CLASSPATH",
    );
  }

  const { port, stop } = await startServer({
    binary: 'java',
    async prepare(folder, port) {
      const settings = [
        `dataDir=${folder}`,
        `clientPortAddress=${HOST}`,
        `clientPort=${port}`,
        'tickTime=2000',
        'forceSync=no',
        'admin.enableServer=false',
      ];
      await writeFile(join(folder, 'zoo.cfg'), settings.join('\n'));
      const main = 'org.apache.zookeeper.server.ZooKeeperServerMain';
      return ['-Dzookeeper.jmx.log4j.disable=true', '-cp', named || DEBIAN_JARS.join(':'), main, 'zoo.cfg'];
    },
    // The first line after it has begun to serve.
    ready: /Using checkIntervalMs/,
    signal: 'KILL',
  });

  const address = { host: HOST, port };
  await warmUp(address);
  const socket = connect(address);
  socket.write('srvr');
  const [, version] = /version: ([\d.]+)/.exec(await text(socket));
  return { address, version: `ZooKeeper ${version}`, stop };
}

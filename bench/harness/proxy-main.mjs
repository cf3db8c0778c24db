// Forwards TCP on loopback. Whatever a client sends, its hanging up included, arrives late; replies pass at once.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { Alarm } from './alarm.mjs';
import { serveJobs } from './jobs.mjs';
import { now } from './probes.mjs';

const HOST = '127.0.0.1';
const DELAY = 1;

const alarm = new Alarm();
// One delay for all, so the order of arrival is the order of departure.
const queue = [];
const totals = { requests: 0, delay: 0 };

function delay(deliver) {
  if (queue.push({ arrived: now(), deliver }) === 1) void drain();
}

async function drain() {
  while (queue.length > 0) {
    const { arrived, deliver } = queue[0];
    if (now() < arrived + DELAY) await alarm.until(arrived + DELAY);
    totals.requests++;
    totals.delay += now() - arrived;
    deliver();
    queue.shift();
  }
}

function forward(client, port) {
  const server = connect({ host: HOST, port, noDelay: true });
  client.on('data', (chunk) => delay(() => server.write(chunk)));
  client.on('close', () => delay(() => server.end()));
  server.on('data', (chunk) => client.write(chunk));
  server.on('close', () => client.end());
  // A reset is followed by 'close', which passes it on.
  for (const socket of [client, server]) socket.on('error', () => {});
}

serveJobs({
  async listen(port) {
    const listener = createServer({ noDelay: true }, (client) => forward(client, port)).listen(0, HOST);
    await once(listener, 'listening');
    return listener.address().port;
  },
  totals() {
    const { user, system } = process.cpuUsage();
    return { ...totals, cpu: (user + system) / 1000, time: now() };
  },
});

import { $, element, get, post } from './helpers.js';

const REFRESH_MS = 500;

function say(section, text, tone = '') {
  Object.assign($(`${section} output`), { textContent: text, className: tone });
}

/** Runs `action`, and shows its error, if any, in the section's output. */
function handler(section, action) {
  return async (event) => {
    event.preventDefault();
    await action().catch((error) => say(section, error.message, 'bad'));
  };
}

async function sell(locked) {
  say('#flash-sale', 'Selling…');
  const { sold, items } = await post('/demo/flash-sale', { locked });
  if (sold > items) say('#flash-sale', `Sold ${sold} of ${items}: oversold by ${sold - items}.`, 'bad');
  else say('#flash-sale', `Sold ${sold} of ${items}: none oversold.`, 'good');
}

async function drive(direction) {
  const { free, spaces } = await post(`/car-park/${direction}`);
  say('#car-park', `${free} of ${spaces} spaces free.`);
}

async function openGate() {
  await post('/school-gate/open');
  say('#school-gate', 'The caretaker waits for the last class.');
  let locked = false;
  while (!locked) ({ locked } = await post('/school-gate/lock'));
  say('#school-gate', 'Everyone has left. The gate is locked.', 'good');
}

async function countShelf() {
  say('#locks', 'Counting…');
  const [{ shelf }] = await post('/demo/stocktake', { shelf: $('#shelf').value });
  say('#locks', `Both replicas counted “${shelf}”, one after the other.`, 'good');
}

$('#sale-unguarded').onclick = handler('#flash-sale', () => sell(false));
$('#sale-locked').onclick = handler('#flash-sale', () => sell(true));
$('#car-enters').onclick = handler('#car-park', () => drive('enter'));
$('#car-leaves').onclick = handler('#car-park', () => drive('leave'));
$('#gate-opens').onclick = handler('#school-gate', openGate);
$('#class-leaves').onclick = handler('#school-gate', () => post('/school-gate/leave'));
$('#locks form').onsubmit = handler('#locks', countShelf);

/** Leaves unchanged content alone, so that a refresh takes away neither focus nor a selection. */
function show(selector, nodes) {
  const old = $(selector).children;
  const same = old.length === nodes.length && nodes.every((node, i) => node.isEqualNode(old[i]));
  if (!same) $(selector).replaceChildren(...nodes);
}

function slots(total, taken, takenLabel, emptyLabel) {
  return Array.from({ length: total }, (_, i) =>
    element('span', { className: i < taken ? 'taken' : '' }, i < taken ? takenLabel : emptyLabel),
  );
}

function replicaLink({ name, url, leads }, servedBy) {
  const link = element('a', { href: url, ariaCurrent: String(name === servedBy) }, `Replica ${name}`);
  if (leads) link.append(' ', element('b', {}, 'leader'));
  return link;
}

function lockRow({ name, mode, holders, waiters }) {
  const cells = [name, mode, holders.join(', '), waiters.join(', ')];
  return element('tr', {}, ...cells.map((text) => element('td', {}, text || '–')));
}

async function refresh() {
  const [status, carPark, school] = await Promise.all(['/demo/status', '/car-park', '/school-gate'].map(get));
  const links = status.replicas.map((replica) => replicaLink(replica, status.servedBy));
  show('#replicas', links);
  show('#locks tbody', status.locks.map(lockRow));
  show('#car-park .slots', slots(carPark.spaces, carPark.spaces - carPark.free, 'car', 'free'));
  show('#school-gate .slots', slots(school.classes, school.inside, 'class', 'out'));
}

for (;;) {
  $('#offline').hidden = await refresh().then(
    () => true,
    () => false,
  );
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}

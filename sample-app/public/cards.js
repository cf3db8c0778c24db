// Draws the header and the cards from the server's state, and from nothing else.
import { element, say, show } from './dom.js';

function showSlots(card, total, taken, takenLabel, emptyLabel) {
  const slots = Array.from({ length: total }, (_, i) =>
    element('span', { className: i < taken ? 'taken' : '' }, i < taken ? takenLabel : emptyLabel),
  );
  show(`${card} .slots`, slots);
}

function replicaLink({ name, url, leads }, servedBy) {
  const href = `${url}/${location.hash}`;
  const link = element('a', { href, ariaCurrent: String(name === servedBy) }, `Replica ${name}`);
  if (leads) link.append(' ', element('b', {}, 'leader'));
  return link;
}

function lockRow({ name, mode, holders, waiters }) {
  const cells = [name, mode, holders.join(', '), waiters.join(', ')];
  return element('tr', {}, ...cells.map((text) => element('td', {}, text || '–')));
}

function ofSale(sale) {
  if (!sale) return [''];
  const { locked, status, sold, items } = sale;
  const mode = locked ? 'With @Locked.' : 'With no lock.';
  if (status === 'running') return [`${mode} Selling: ${sold} of ${items} so far…`];
  if (status === 'failed') return [`${mode} The sale was cut short at ${sold} of ${items}.`, 'warn'];
  return sold > items
    ? [`${mode} Sold ${sold} of ${items}: oversold by ${sold - items}.`, 'bad']
    : [`${mode} Sold ${sold} of ${items}: none oversold.`, 'good'];
}

function ofCarPark({ free, spaces }) {
  const count = `${free} of ${spaces} spaces free.`;
  return free === 0 ? [`The car park is full: ${count}`, 'warn'] : [count];
}

function ofSchool({ inside, locked }) {
  if (locked) return ['Everyone has left. The gate is locked.', 'good'];
  if (inside === 0) return ['Everyone has left. The caretaker is on the way.'];
  return [`The gate is open. The caretaker waits for ${inside} ${inside === 1 ? 'class' : 'classes'}.`];
}

function ofStocktake(stocktake) {
  if (!stocktake) return [''];
  const { subject, status } = stocktake;
  if (status === 'running') return [`Counting “${subject}”…`];
  if (status === 'failed') return [`The count of “${subject}” was cut short.`, 'warn'];
  return [`Both replicas counted “${subject}”, one after the other.`, 'good'];
}

export function drawCards({ servedBy, replicas, locks, sales, carPark, school, quotes, stocktake }) {
  show(
    '#replicas',
    replicas.map((replica) => replicaLink(replica, servedBy)),
  );

  say('#unguarded-result', ...ofSale(sales.unguarded));
  say('#locked-result', ...ofSale(sales.locked));

  showSlots('#car-park', carPark.spaces, carPark.spaces - carPark.free, 'car', 'free');
  say('#car-park output', ...ofCarPark(carPark));

  showSlots('#school-gate', school.classes, school.inside, 'class', 'out');
  say('#school-gate output', ...ofSchool(school));

  showSlots('#shipping', quotes.rate, quotes.rate - quotes.left, 'used', 'free');
  say('#shipping output', `${quotes.left} of ${quotes.rate} calls left.`, quotes.left === 0 ? 'warn' : '');

  show('#locks tbody', locks.map(lockRow));
  say('#locks output', ...ofStocktake(stocktake));
}

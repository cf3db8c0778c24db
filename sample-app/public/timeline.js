import { element } from './helpers.js';

const GAP_MS = 100;

const STEPS = {
  load: ['database', 'DB read'],
  write: ['database', 'DB write'],
  hit: ['cache', 'cache hit'],
  miss: ['cache', 'cache miss'],
  store: ['cache', 'cache set'],
  delete: ['cache', 'cache delete'],
  wait: ['lock pause', 'waits for lock'],
  acquire: ['lock', 'takes lock'],
  release: ['lock', 'releases lock'],
  stall: ['stall pause', 'stalls'],
  call: ['call', 'asks to set'],
  return: ['return', 'returns'],
};

function place(node, column, row, endRow = row + 1) {
  node.style.gridArea = `${row} / ${column} / ${endRow}`;
  return node;
}

/** A column for each actor and a row for each step, in order of time. A pause or call reaches to the actor's next step. */
export function drawTimeline(container, lanes) {
  const ordered = lanes.flatMap((lane) => lane.steps).sort((a, b) => a.at - b.at);
  // An empty row stands for a stretch in which nothing happens.
  const rows = ordered.flatMap((step, i) => (step.at - ordered[i - 1]?.at > GAP_MS ? [null, step] : [step]));
  const rowOf = (step) => rows.indexOf(step) + 2;

  const times = rows.map((step, i) => {
    const text = step ? `${Math.round(step.at - ordered[0].at)} ms` : '⋮';
    return place(element('div', { className: 'time' }, text), 1, i + 2);
  });

  const columns = lanes.flatMap(({ actor, replica, steps }, index) => {
    const column = index + 2;
    const heading = element('h3', {}, actor, element('span', {}, `replica ${replica}`));
    const boxes = steps.map((step, i) => {
      const [className, label] = STEPS[step.kind];
      const next = steps[i + 1];
      const isPause = className.includes('pause');
      const words = [
        label,
        step.price && `$${step.price}`,
        isPause && `${Math.round(next.at - step.at)}\u00a0ms`,
        step.times > 1 && `×${step.times}`,
      ];
      const box = element('div', { className: `step ${className}` }, words.filter(Boolean).join(' '));
      return place(box, column, rowOf(step), isPause || step.kind === 'call' ? rowOf(next) : undefined);
    });
    const background = place(element('div', { className: 'lane' }), column, 1, rows.length + 2);
    return [background, place(heading, column, 1), ...boxes];
  });

  container.style.setProperty('--lanes', lanes.length);
  container.replaceChildren(...times, ...columns);
}

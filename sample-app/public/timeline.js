import { element } from './dom.js';
import { classesOf, isPause, wordsOf } from './steps.js';

const GAP_MS = 100;

function place(node, area) {
  node.style.gridArea = area;
  return node;
}

/** A column for each actor and a row for each step, in order of time. */
export function drawTimeline(container, { lanes, meanwhile, decisive, tone }) {
  const ordered = [...lanes.flatMap((lane) => lane.steps), ...meanwhile].sort((a, b) => a.at - b.at);
  // An empty row stands for a stretch in which nothing happens.
  const rows = ordered.flatMap((step, i) => (step.at - ordered[i - 1]?.at > GAP_MS ? [null, step] : [step]));
  const rowOf = (step) => rows.indexOf(step) + 2;

  function box(step, next, column, endColumn = column + 1) {
    const lasts = isPause(step) && next;
    const duration = lasts ? ` ${Math.round(next.at - step.at)}\u00a0ms` : '';
    const node = element('div', { className: `step ${classesOf(step)}` }, wordsOf(step) + duration);
    if (step.at === decisive?.at) {
      node.classList.add('decisive');
      node.dataset.tone = tone;
    }
    return place(node, `${rowOf(step)} / ${column} / ${lasts ? rowOf(next) : 'auto'} / ${endColumn}`);
  }

  const times = rows.map((step, i) => {
    const text = step ? `${Math.round(step.at - ordered[0].at)} ms` : '⋮';
    return place(element('div', { className: 'time' }, text), `${i + 2} / 1`);
  });

  const columns = lanes.flatMap(({ actor, replica, steps }, index) => {
    const column = index + 2;
    return [
      place(element('div', { className: 'lane' }), `1 / ${column} / ${rows.length + 2}`),
      place(element('h3', {}, actor, element('span', {}, `replica ${replica}`)), `1 / ${column}`),
      ...steps.map((step, i) => box(step, steps[i + 1], column)),
    ];
  });

  container.style.setProperty('--lanes', lanes.length);
  container.replaceChildren(...times, ...columns, ...meanwhile.map((step) => box(step, undefined, 2, -1)));
}

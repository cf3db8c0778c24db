import { CONTENDERS } from '../contenders/index.mjs';
import { formatNumber, METRICS } from './metrics.mjs';

// Two panels a row.
const PANELS = [
  ['latency', 'rate', 'Latency: one hot name, 4 × 16 tasks, 2 ms section'],
  ['latency', 'p99Wait', 'Latency: waiting for that name'],
  ['latency-4x1', 'rate', 'Latency: one hot name, 4 × 1 task, 2 ms section'],
  ['latency-20ms', 'rate', 'Latency: one hot name, 4 × 16 tasks, 20 ms section'],
  ['latency-4x1-20ms', 'rate', 'Latency: one hot name, 4 × 1 task, 20 ms section'],
  ['crash', 'recovery', 'Latency: kill -9 of a holder to the next entry'],
  ['single', 'rate', 'Loopback: lock and release, one task'],
  ['distinct', 'rate', 'Loopback: 64 tasks on distinct names'],
  ['waiters', 'commands', '1,000 waiters on one held name'],
  ['limiter', 'rate', 'Limiter decisions, 64 tasks'],
];

const COLORS = { ours: '#0b62d6', peer: '#8c959f', limit: '#d8dee4' };
const MARGIN = 20;
const PANEL_WIDTH = 470;
const LABEL_WIDTH = 215;
const BAR_WIDTH = 180;
const HEADING_HEIGHT = 44;
const LINE_HEIGHT = 20;

function barsOf(results, [workload, metric]) {
  const sign = METRICS[metric].higherIsBetter ? -1 : 1;
  return Object.entries(results[workload])
    .map(([contender, figures]) => ({ ...CONTENDERS[contender], value: figures[metric].median }))
    .sort((a, b) => sign * (a.value - b.value));
}

function drawPanel([, metric, title], bars, left, top) {
  const { heading, higherIsBetter } = METRICS[metric];
  const largest = Math.max(...bars.map(({ value }) => value));
  const lines = bars.map(({ label, role, value }, index) => {
    const y = HEADING_HEIGHT + index * LINE_HEIGHT;
    const width = Math.max(1, Math.round((value / largest) * BAR_WIDTH));
    return `<g font-weight="${role === 'ours' ? 'bold' : 'normal'}">
<text x="${LABEL_WIDTH - 8}" y="${y + 11}" text-anchor="end">${label}</text>
<rect x="${LABEL_WIDTH}" y="${y}" width="${width}" height="14" fill="${COLORS[role]}"/>
<text x="${LABEL_WIDTH + width + 6}" y="${y + 11}">${formatNumber(value)}</text>
</g>`;
  });
  return `<g transform="translate(${left} ${top})">
<text y="14" font-size="15" font-weight="bold">${title}</text>
<text y="32" fill="#59636e">${heading}; ${higherIsBetter ? 'higher' : 'lower'} is better</text>
${lines.join('\n')}
</g>`;
}

export function drawChart(results) {
  const drawn = [];
  let top = MARGIN;
  for (let first = 0; first < PANELS.length; first += 2) {
    const heights = PANELS.slice(first, first + 2).map((panel, column) => {
      const bars = barsOf(results, panel);
      drawn.push(drawPanel(panel, bars, MARGIN + column * PANEL_WIDTH, top));
      return HEADING_HEIGHT + bars.length * LINE_HEIGHT;
    });
    top += Math.max(...heights) + MARGIN;
  }
  const width = 2 * (MARGIN + PANEL_WIDTH);
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${top}" viewBox="0 0 ${width} ${top}" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">
<title>nestjs-redisson beside its peers</title>
<rect width="${width}" height="${top}" fill="#fff"/>
${drawn.join('\n')}
</svg>
`;
}

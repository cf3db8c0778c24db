// A table is an array of rows of text, headings first.
import { CONTENDERS } from '../contenders/index.mjs';
import { formatMetric, formatNumber, METRICS } from './metrics.mjs';
import { judge } from './targets.mjs';

export function workloadTable({ metrics }, result) {
  const [first, ...rest] = metrics;
  return [
    [
      'Contender',
      METRICS[first].heading,
      'Range',
      'Rounds',
      ...rest.map((metric) => METRICS[metric].heading),
    ],
    ...Object.entries(result).map(([contender, figures]) => [
      CONTENDERS[contender].label,
      formatMetric(first, figures[first].median),
      `${formatNumber(figures[first].min)}–${formatNumber(figures[first].max)}`,
      String(figures[first].rounds),
      ...rest.map((metric) => (figures[metric] ? formatMetric(metric, figures[metric].median) : '')),
    ]),
  ];
}

export function targetTable(results) {
  return [
    ['Workload', 'Ours', 'Best peer or baseline', 'Ratio', 'Target', 'Met'],
    ...judge(results).map(({ label, metric, ours, rival, theirs, ratio, limit, met }) => {
      const { unit, higherIsBetter } = METRICS[metric];
      return [
        label,
        formatMetric(metric, ours) + unit,
        rival ? `${formatMetric(metric, theirs)}${unit} (${CONTENDERS[rival].label})` : '',
        theirs ? `${formatNumber(ours / theirs)}×` : '',
        `${higherIsBetter ? '≥' : '≤'} ${ratio === undefined ? formatNumber(limit) + unit : `${ratio}×`}`,
        met ? 'yes' : 'NO',
      ];
    }),
  ];
}

export function printTable(title, rows) {
  if (rows.length === 1) return;
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const pad = (cell, column) => (column === 0 ? cell.padEnd(widths[0]) : cell.padStart(widths[column]));
  console.log(`\n${title}\n${rows.map((row) => `  ${row.map(pad).join('  ')}`).join('\n')}\n`);
}

export function markdownTable([headings, ...rows]) {
  const rule = headings.map((_, column) => (column === 0 ? '---' : '--:'));
  return [headings, rule, ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n');
}

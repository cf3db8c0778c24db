import { $, element } from './dom.js';

function captionOf({ wrong }, hasWrongWay) {
  if (wrong) return 'Marked: where it goes wrong';
  return hasWrongWay ? 'Marked: what differs from the wrong way' : 'Marked: what sets the limit';
}

export function drawCode(scenario, hasWrongWay) {
  $('#code').dataset.tone = scenario.wrong ? 'bad' : 'good';
  $('#code h3').replaceChildren(scenario.file, element('span', {}, captionOf(scenario, hasWrongWay)));
  $('#source').replaceChildren(
    ...scenario.code.map(({ text, role }) =>
      element(role === 'marked' ? 'mark' : 'span', { className: role }, `${text}\n`),
    ),
  );
}

import { get, getText, post } from './api.js';
import { $, element } from './dom.js';
import { wordsOf } from './steps.js';
import { drawTimeline } from './timeline.js';

/** The run that the page is waiting for. Picking another abandons it. */
let pending;

function showOutcome(tone, ...children) {
  $('#outcome').dataset.tone = tone;
  $('#outcome').replaceChildren(...children);
}

function nameDecisiveStep({ lanes, decisive }) {
  for (const { actor, steps } of lanes) {
    const step = steps.find(({ at }) => at === decisive?.at);
    if (step)
      return element(
        'p',
        { className: 'why' },
        `${actor}: `,
        element('strong', {}, `“${wordsOf(step)}”`),
        ` ${decisive.why}`,
      );
  }
  return '';
}

function showResult(result) {
  const { tone, headline, summary, figures } = result;
  showOutcome(
    tone,
    element('p', { className: 'verdict' }, element('b', {}, headline), summary),
    ...figures.map(([label, value]) => element('p', { className: 'figure' }, label, element('b', {}, value))),
    nameDecisiveStep(result),
  );
  drawTimeline($('#timeline'), result);
}

async function run(name, { group, title, story, pattern }) {
  if (pending?.name === name) return;
  pending?.controller.abort();
  pending = { name, controller: new AbortController() };
  const { signal } = pending.controller;

  for (const button of document.querySelectorAll('#picker button'))
    button.ariaPressed = String(button.value === name);
  $('#scenario h2').replaceChildren(`${group} `, element('span', {}, title));
  $('#story').textContent = story;
  showOutcome('', 'Running…');
  $('#timeline').replaceChildren();
  $('details').hidden = true;
  try {
    const file = `patterns/${pattern}.service.ts`;
    $('#source').textContent = await getText(file, signal);
    $('summary').textContent = `The code: ${file}`;
    $('details').hidden = false;
    showResult(await post('/demo/scenarios', { scenario: name }, signal));
  } catch (error) {
    if (!signal.aborted)
      showOutcome('bad', `This run was cut short. ${error.message}. Pick it again to repeat it.`);
  }
  if (!signal.aborted) pending = undefined;
}

function buttonFor([name, scenario]) {
  const onclick = () => {
    history.replaceState(null, '', `#${name}`);
    void run(name, scenario);
    // On a phone, the run is below the list.
    $('#story').scrollIntoView({ block: 'nearest' });
    $('#outcome').scrollIntoView({ block: 'nearest' });
  };
  return element('button', { value: name, onclick }, scenario.title);
}

function split(entries, field) {
  const values = new Set(entries.map(([, scenario]) => scenario[field]));
  return [...values].map((value) => [value, entries.filter(([, scenario]) => scenario[field] === value)]);
}

const scenarios = Object.entries(await get('/demo/scenarios'));
for (const [topic, ofTopic] of split(scenarios, 'topic')) {
  const groups = split(ofTopic, 'group').map(([group, ofGroup]) =>
    element('div', { role: 'group', ariaLabel: group }, element('h3', {}, group), ...ofGroup.map(buttonFor)),
  );
  $('#picker').append(element('h2', {}, topic), ...groups);
}
void run(...(scenarios.find(([name]) => `#${name}` === location.hash) ?? scenarios[0]));

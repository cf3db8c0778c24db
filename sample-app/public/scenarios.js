import { get, post, sleep } from './api.js';
import { drawCode } from './code.js';
import { $, element } from './dom.js';
import { wordsOf } from './steps.js';
import { drawTimeline } from './timeline.js';

const RETRY_MS = 1_000;

const scenarios = await loadScenarios();

/** The run that the page is waiting for. Picking another abandons it. */
let pending;

async function loadScenarios() {
  for (;;) {
    try {
      return Object.entries(await get('/demo/scenarios'));
    } catch (error) {
      showOutcome('bad', `The scenarios could not be loaded. ${error.message}. Trying again…`);
      await sleep(RETRY_MS);
    }
  }
}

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
  if (result.lanes.length > 0) drawTimeline($('#timeline'), result);
}

function markPicked(name, group) {
  // Buttons of the same group stay, since one of them may have the focus.
  if (!$(`#alternatives [value='${name}']`))
    $('#alternatives').replaceChildren(...scenarios.filter(([, one]) => one.group === group).map(buttonFor));
  for (const button of document.querySelectorAll('button[value]'))
    button.ariaPressed = String(button.value === name);
}

async function run(name, scenario) {
  const { group, title, story } = scenario;
  history.replaceState(null, '', `#${name}`);
  for (const link of document.querySelectorAll('#replicas a')) link.hash = name;
  if (pending?.name === name) return;
  pending?.controller.abort();
  pending = { name, controller: new AbortController() };
  const { signal } = pending.controller;

  markPicked(name, group);
  $('#scenario h2').replaceChildren(`${group} `, element('span', {}, title));
  $('#story').textContent = story;
  showOutcome('', 'Running…');
  $('#timeline').replaceChildren();
  drawCode(
    scenario,
    scenarios.some(([, one]) => one.group === group && one.wrong),
  );
  try {
    showResult(await post('/demo/scenarios', { scenario: name }, signal));
  } catch (error) {
    if (!signal.aborted)
      showOutcome('bad', `This run was cut short. ${error.message}. Pick it again to repeat it.`);
  }
  if (!signal.aborted) pending = undefined;
}

function buttonFor([name, scenario]) {
  const onclick = () => {
    void run(name, scenario);
    // On a phone, the run is below the list.
    const { top } = $('#scenario').getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) $('#scenario').scrollIntoView();
  };
  return element(
    'button',
    { value: name, className: scenario.wrong ? 'wrong' : '', onclick },
    scenario.title,
  );
}

function split(entries, field) {
  const values = new Set(entries.map(([, scenario]) => scenario[field]));
  return [...values].map((value) => [value, entries.filter(([, scenario]) => scenario[field] === value)]);
}

for (const [topic, ofTopic] of split(scenarios, 'topic')) {
  const groups = split(ofTopic, 'group').map(([group, ofGroup]) =>
    element('div', { role: 'group', ariaLabel: group }, element('h3', {}, group), ...ofGroup.map(buttonFor)),
  );
  $('#picker').append(element('h2', {}, topic), ...groups);
}

function runAddressed() {
  void run(...(scenarios.find(([name]) => `#${name}` === location.hash) ?? scenarios[0]));
}

addEventListener('hashchange', runAddressed);
runAddressed();

import { $, element, get, post } from './helpers.js';
import { drawTimeline } from './timeline.js';

function verdictOf({ verdict, wrongForMs, databaseLoads }, scenario) {
  if (verdict === 'stale') return ['bad', 'Stale', 'The cache keeps an old price until it expires.'];
  if (verdict === 'healed') return ['warn', 'Healed', `The cache was wrong for ${wrongForMs} ms.`];
  if (scenario.group !== 'Stampede') return ['good', 'Consistent', 'The cache agrees with the database.'];
  return databaseLoads > 1
    ? ['bad', 'Stampede', `The database was asked ${databaseLoads} times for one row.`]
    : ['good', 'One load', 'The database was asked once.'];
}

function showOutcome(result, scenario) {
  const [tone, word, sentence] = verdictOf(result, scenario);
  const figure = (label, value) => element('p', { className: 'figure' }, label, element('b', {}, value));
  $('#outcome').className = tone;
  $('#outcome').replaceChildren(
    element('p', { className: 'verdict' }, element('b', {}, word), sentence),
    figure('Database', `$${result.databasePrice}`),
    figure('Cache', result.cachedPrice === null ? 'empty' : `$${result.cachedPrice}`),
  );
}

async function run(name, scenario, button) {
  for (const other of document.querySelectorAll('#picker button'))
    other.ariaPressed = String(other === button);
  $('#picker').disabled = true;
  $('#story').textContent = scenario.story;
  $('#outcome').className = '';
  $('#outcome').textContent = 'Running…';
  $('#timeline').replaceChildren();
  try {
    const file = `patterns/${scenario.pattern}.service.ts`;
    $('#source').textContent = await (await fetch(file)).text();
    $('summary').textContent = `The code: ${file}`;
    $('details').hidden = false;

    const result = await post('/demo/scenarios', { scenario: name });
    drawTimeline($('#timeline'), result.lanes);
    showOutcome(result, scenario);
  } catch (error) {
    $('#outcome').className = 'bad';
    $('#outcome').textContent = `The run failed: ${error.message}`;
  } finally {
    $('#picker').disabled = false;
    button.focus({ preventScroll: true });
  }
}

const groups = new Map();
for (const [name, scenario] of Object.entries(await get('/demo/scenarios'))) {
  const { group, title } = scenario;
  if (!groups.has(group)) groups.set(group, element('div', { role: 'group', ariaLabel: group }));
  const button = element(
    'button',
    { ariaPressed: 'false', onclick: () => run(name, scenario, button) },
    title,
  );
  groups.get(group).append(button);
}
for (const [group, buttons] of groups) $('#picker').append(element('span', {}, group), buttons);
$('#picker button').click();

import { get, post, sleep } from './api.js';
import { drawCards } from './cards.js';
import { $, say } from './dom.js';
import { dismiss, notify, reviewNotices } from './notices.js';

const REFRESH_MS = 500;

/**
 * `job` picks the button's slow work out of the state: it is not started again while it runs.
 * `conflict` is what a 409 means.
 */
const BUTTONS = {
  '#sale-unguarded': {
    send: () => post('/demo/flash-sale', { locked: false }, null),
    job: ({ sales }) => sales.unguarded,
  },
  '#sale-locked': {
    send: () => post('/demo/flash-sale', { locked: true }, null),
    job: ({ sales }) => sales.locked,
  },
  '#car-enters': { send: () => post('/car-park/enter'), conflict: 'That car was turned away.' },
  '#car-leaves': { send: () => post('/car-park/leave'), conflict: 'There was no car to leave.' },
  '#gate-opens': { send: () => post('/school-gate/open'), conflict: 'It was open already.' },
  '#class-leaves': { send: () => post('/school-gate/leave') },
  '#ask-quote': { send: askForQuote },
  '#count-shelf': {
    send: () => post('/demo/stocktake', { shelf: $('#shelf').value }, null),
    job: ({ stocktake }) => stocktake,
  },
};

/** Undefined while it is unknown. */
let state;
let [asked, drawn] = [0, 0];
const sending = new Set();

function outageOf({ code, status, message }) {
  if (code === 'REDIS_UNAVAILABLE')
    return 'Redis does not answer, so the cards are out of date. The page carries on as soon as it is back.';
  return status
    ? `The shop cannot tell its state. ${message}.`
    : 'This replica does not answer. Is “npm start” still running? The page carries on as soon as it is back.';
}

async function askForQuote() {
  say('#quote', '');
  const { price } = await get('/shipping-quote');
  say('#quote', `Shipping costs $${price}.`, 'good');
}

/** Unlike `disabled`, this leaves the keyboard focus where it is. */
function markBusyButtons() {
  for (const [selector, { job }] of Object.entries(BUTTONS)) {
    const isBusy = !state || (job && (sending.has(selector) || job(state)?.status === 'running'));
    $(selector).ariaDisabled = String(Boolean(isBusy));
  }
}

async function refresh() {
  const turn = ++asked;
  const [answer, error] = await get('/demo/state').then(
    (answer) => [answer],
    (error) => [undefined, error],
  );
  // An answer that was overtaken is older than what the page shows.
  if (turn < drawn) return;
  [drawn, state] = [turn, answer];
  say('#offline', error ? outageOf(error) : '', 'bad');
  $('#offline').hidden = !error;
  $('aside').classList.toggle('outdated', Boolean(error));
  if (state) drawCards(state);
  markBusyButtons();
  if (state) reviewNotices(turn);
}

async function press(selector) {
  if ($(selector).ariaDisabled === 'true') return;
  const { send, conflict } = BUTTONS[selector];
  const card = `#${$(selector).closest('section').id}`;
  dismiss(card);
  sending.add(selector);
  markBusyButtons();
  await send().catch((error) => notify(card, error, conflict, asked));
  await refresh();
  sending.delete(selector);
  markBusyButtons();
}

for (const selector of Object.keys(BUTTONS)) {
  const button = $(selector);
  // A form checks its field first, and is also sent by the Enter key.
  (button.form ?? button).addEventListener(button.form ? 'submit' : 'click', (event) => {
    event.preventDefault();
    void press(selector);
  });
}

markBusyButtons();
for (;;) {
  await refresh();
  await sleep(REFRESH_MS);
}

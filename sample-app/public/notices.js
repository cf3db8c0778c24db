// What became of this tab's last press on a card, if it was refused or got no answer.
import { $, say } from './dom.js';

const notices = new Map();

const newsOn = (card) => [...$(card).querySelectorAll('output')].map((node) => node.textContent).join();

function wordsFor({ status, code, retryAfter, message, isUnanswered }, conflict) {
  if (isUnanswered) return () => `The outcome is unknown. ${message}, and the press may yet take effect.`;
  if (status === 409 && !code) return () => conflict;
  if (status !== 429) return () => `That press failed. ${message}.`;
  const retryAt = performance.now() + retryAfter * 1000;
  return () => {
    const seconds = Math.ceil((retryAt - performance.now()) / 1000);
    return seconds > 0 ? `Refused with 429. Retry in ${seconds} s.` : '';
  };
}

/**
 * @param conflict What a 409 means.
 * @param since The last refresh so far. It and earlier ones may show the card from before the press.
 */
export function notify(card, error, conflict, since) {
  const notice = { words: wordsFor(error, conflict), isUnanswered: error.isUnanswered, since };
  notices.set(card, notice);
  say(`${card} .notice`, notice.words(), notice.isUnanswered ? 'warn' : 'bad');
}

export function dismiss(card) {
  notices.delete(card);
  say(`${card} .notice`, '');
}

/** After a refresh that succeeded. The card now shows an unknown outcome; a refusal stays until it has news. */
export function reviewNotices(turn) {
  for (const [card, notice] of notices) {
    if (turn <= notice.since) continue;
    notice.news ??= newsOn(card);
    if (notice.isUnanswered || notice.news !== newsOn(card)) dismiss(card);
    else say(`${card} .notice`, notice.words(), 'bad');
  }
}

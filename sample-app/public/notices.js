// What became of this tab's last press on a card, if it failed. It goes as soon as the card has news.
import { $, say } from './dom.js';

const notices = new Map();

const newsOn = (card) =>
  [$('#offline'), ...$(card).querySelectorAll('output')].map((node) => node.textContent).join();

/**
 * @param words Asked at each refresh, so that it can count down.
 * @param since The last refresh so far. It and earlier ones may show the card from before the press.
 */
export function notify(card, words, since) {
  notices.set(card, { words, since });
  say(`${card} .notice`, words(), 'bad');
}

export function dismiss(card) {
  notices.delete(card);
  say(`${card} .notice`, '');
}

export function reviewNotices(turn) {
  for (const [card, notice] of notices) {
    if (turn <= notice.since) continue;
    notice.news ??= newsOn(card);
    if (notice.news === newsOn(card)) say(`${card} .notice`, notice.words(), 'bad');
    else dismiss(card);
  }
}

// What became of this tab's last press on a card, if it failed. It goes as soon as the card has news.
import { $, say } from './dom.js';

const notices = new Map();

const newsOn = (card) =>
  [$('#offline'), ...$(card).querySelectorAll('output')].map((node) => node.textContent).join();

/** @param words Asked at each refresh, so that it can count down. */
export function notify(card, words) {
  notices.set(card, { words });
  say(`${card} .notice`, words(), 'bad');
}

export function dismiss(card) {
  notices.delete(card);
  say(`${card} .notice`, '');
}

export function reviewNotices() {
  for (const [card, notice] of notices) {
    notice.news ??= newsOn(card);
    if (notice.news === newsOn(card)) say(`${card} .notice`, notice.words(), 'bad');
    else dismiss(card);
  }
}

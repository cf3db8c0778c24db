import { because, type Facts, type Judgement, movesOf } from './judgement.js';

export function judgeStock({ lanes, stock, orders }: Facts): Judgement {
  const figures: Judgement['figures'] = [
    ['On offer', String(stock)],
    ['Sold', String(orders)],
  ];
  const [release] = movesOf(lanes, 'release');
  if (orders > stock) {
    return {
      verdict: 'oversold',
      tone: 'bad',
      headline: 'Oversold',
      summary: 'Both buyers got the last teapot, though each held the lock.',
      figures,
      decisive: because(release, 'came before the commit, so the next holder read the old stock.'),
    };
  }
  return {
    verdict: 'consistent',
    tone: 'good',
    headline: 'Sold once',
    summary: 'The second buyer was told that it is sold out.',
    figures,
    decisive: because(release, 'came only after the commit, so the next holder read the new stock.'),
  };
}

export function judgeLateWrite({ lanes, databasePrice }: Facts): Judgement {
  const lastHolder = movesOf(lanes, 'acquire').at(-1)?.actor;
  const wanted = movesOf(lanes, 'call').find(({ actor }) => actor === lastHolder)?.price;
  const figures: Judgement['figures'] = [
    ['Last holder set', `$${wanted}`],
    ['Database', `$${databasePrice}`],
  ];
  const late = movesOf(lanes, 'write', 'refuse').at(-1);
  if (databasePrice !== wanted) {
    return {
      verdict: 'overwritten',
      tone: 'bad',
      headline: 'Overwritten',
      summary: 'A writer that had lost the lock undid the newer price.',
      figures,
      decisive: because(late, 'ran without the lock, and the database could not tell.'),
    };
  }
  return {
    verdict: 'consistent',
    tone: 'good',
    headline: 'Fenced off',
    summary: 'The newer price stands.',
    figures,
    decisive: because(late, `stopped the late write, because the row has the token of ${lastHolder}.`),
  };
}

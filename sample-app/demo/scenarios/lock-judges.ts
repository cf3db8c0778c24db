import { REPLAYED } from '../actors/step.js';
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

const seconds = (millis: number): string => `${(millis / 1000).toFixed(1)} s`;

export function judgeRecovery({ lanes, lockedForMs }: Facts): Judgement {
  const [killed] = movesOf(lanes, 'killed');
  const end = movesOf(lanes, 'acquire', 'reject').at(-1)!;
  const waited = seconds(end.at - killed!.at);
  if (end.kind === 'reject') {
    return {
      verdict: 'stuck',
      tone: 'bad',
      headline: 'Stuck',
      summary: 'Nobody can change the price until the dead holder’s lease ends.',
      figures: [
        ['Gave up after', waited],
        ['Lease left', seconds(lockedForMs)],
      ],
      decisive: because(
        killed,
        'left the lock taken, and a waiter cannot tell a dead holder from a slow one.',
      ),
    };
  }
  return {
    verdict: 'consistent',
    tone: 'good',
    headline: 'Recovered',
    summary: 'The lock passed on without waiting for the lease to end.',
    figures: [['Free after', waited]],
    decisive: because(
      end,
      'followed once Redis had seen the holder’s connection close and its heartbeats stop.',
    ),
  };
}

export function judgeDeliveries({ lanes, orders }: Facts): Judgement {
  const figures: Judgement['figures'] = [
    ['Deliveries', String(movesOf(lanes, 'deliver').length)],
    ['Orders', String(orders)],
  ];
  if (orders > 1) {
    return {
      verdict: 'duplicated',
      tone: 'bad',
      headline: 'Shipped twice',
      summary: 'One payment made two orders.',
      figures,
      decisive: because(
        movesOf(lanes, 'order').at(-1),
        'repeated the work, since nothing knew of the first delivery.',
      ),
    };
  }
  return {
    verdict: 'consistent',
    tone: 'good',
    headline: 'Shipped once',
    summary: 'Both deliveries were answered with the same order.',
    figures,
    decisive: because(
      lanes.at(-1)?.steps.at(-1),
      'is the stored result of the first run. The method did not run again.',
    ),
  };
}

export function judgeSubmits({ lanes, orders }: Facts): Judgement {
  const figures: Judgement['figures'] = [
    ['Requests', String(movesOf(lanes, 'submit').length)],
    ['Orders', String(orders)],
  ];
  if (orders > 1) {
    return {
      verdict: 'duplicated',
      tone: 'bad',
      headline: 'Ordered twice',
      summary: 'One basket made two orders.',
      figures,
      decisive: because(movesOf(lanes, 'order').at(-1), 'repeated the work, though the key was the same.'),
    };
  }
  return {
    verdict: 'consistent',
    tone: 'good',
    headline: 'Ordered once',
    summary: 'Both presses ended with the same order.',
    figures,
    decisive: because(
      movesOf(lanes, 'answer').find(({ note }) => note?.endsWith(REPLAYED)),
      'is the stored response to the first press. The handler did not run again.',
    ),
  };
}

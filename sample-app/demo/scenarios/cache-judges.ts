import { because, type Facts, type Judge, type Judgement, type Move, movesOf } from './judgement.js';
import type { Lane } from './stage.js';

const STALE = {
  verdict: 'stale',
  tone: 'bad',
  headline: 'Stale',
  summary: 'The cache keeps serving an old price.',
} as const;

const CONSISTENT = {
  verdict: 'consistent',
  tone: 'good',
  headline: 'Consistent',
  summary: 'Every read that began after the commit got the new price.',
} as const;

export function judgeFreshness(facts: Facts): Judgement {
  const { lanes, databasePrice, cachedPrice } = facts;
  const figures = pricesOf(facts);
  if (cachedPrice !== null && cachedPrice !== databasePrice)
    return { ...STALE, figures, decisive: whatSpoiled(lanes) };

  const writtenAt = movesOf(lanes, 'write', 'commit').at(-1)?.at ?? Infinity;
  const answers = movesOf(lanes, 'return');
  const answerTo = (hit: Move): Move | undefined =>
    answers.find(({ actor, at }) => actor === hit.actor && at >= hit.at);
  const oldHit = movesOf(lanes, 'hit').find(
    (hit) => hit.at > writtenAt && answerTo(hit)?.price !== databasePrice,
  );
  if (!oldHit) {
    const early = answers.filter(({ price }) => price !== undefined && price !== databasePrice);
    const who = early
      .map(({ actor }) => actor)
      .sort()
      .join(' and ');
    const aside = who && ` ${who} began before the commit, and got the old one.`;
    return { ...CONSISTENT, summary: CONSISTENT.summary + aside, figures, decisive: whatSaved(lanes) };
  }

  const wrongForMs = Math.round(answers.at(-1)!.at - writtenAt);
  return {
    verdict: 'healed',
    wrongForMs,
    tone: 'warn',
    headline: 'Healed',
    summary: `The cache was wrong for ${wrongForMs} ms.`,
    figures,
    decisive: because(oldHit, 'served the old price after the write. Only expiry put that right.'),
  };
}

export function judgeStampede(facts: Facts): Judgement {
  const { lanes, databaseLoads } = facts;
  const [load] = movesOf(lanes, 'load');
  const freshness = judgeFreshness(facts);
  if (databaseLoads === 1) {
    const decisive = because(load, 'was the only load. Every other reader waited for its result.');
    return { ...freshness, headline: 'One load', summary: 'The database was asked once.', decisive };
  }
  return {
    ...freshness,
    tone: 'bad',
    headline: 'Stampede',
    summary: `The database was asked ${databaseLoads} times for one row.`,
    decisive: because(load, 'shows that no reader knew that another was already loading.'),
  };
}

export function judgeAvailability({ lanes, databasePrice }: Facts): Judgement {
  const answer = movesOf(lanes, 'return', 'reject').at(-1)!;
  const figures: Judgement['figures'] = [
    ['Database', `$${databasePrice}`],
    [`${answer.actor} got`, answer.kind === 'reject' ? 'an error' : `$${answer.price}`],
  ];
  if (answer.kind === 'reject') {
    return {
      verdict: 'unavailable',
      tone: 'bad',
      headline: 'Unavailable',
      summary: 'Nobody sees the teapot until the database is back.',
      figures,
      decisive: because(answer, 'reached the reader, because the cache had forgotten the expired entry.'),
    };
  }
  return {
    verdict: 'consistent',
    tone: 'good',
    headline: 'Still served',
    summary: 'The reader did not notice the outage.',
    figures,
    decisive: because(movesOf(lanes, 'stale')[0], 'stood in for the failed load. No write had evicted it.'),
  };
}

/** For a copy that is not the product's entry in Redis, and so shows only in what a reader gets. */
export function judgeLastRead(why: { missed: string; reached: string }): Judge {
  return ({ lanes, databasePrice }) => {
    const { actor, price } = movesOf(lanes, 'return').at(-1)!;
    const [eviction] = movesOf(lanes, 'delete');
    const [hiding] = movesOf(lanes, 'hide', 'delete');
    const figures: Judgement['figures'] = [
      ['Database', `$${databasePrice}`],
      [`${actor} got`, `$${price}`],
    ];
    if (price === databasePrice) return { ...CONSISTENT, figures, decisive: because(hiding, why.reached) };
    return { ...STALE, figures, decisive: because(eviction, why.missed) };
  };
}

function pricesOf({ databasePrice, cachedPrice }: Facts): Judgement['figures'] {
  return [
    ['Database', `$${databasePrice}`],
    ['Cache', cachedPrice === null ? 'empty' : `$${cachedPrice}`],
  ];
}

function whatSpoiled(lanes: Lane[]): Judgement['decisive'] {
  const [store, write, commit] = (['store', 'write', 'commit'] as const).map((kind) =>
    movesOf(lanes, kind).at(-1),
  );
  if (!store || !write) return undefined;
  if (commit && store.at < commit.at)
    return because(store, 'put the old row back, after the eviction and before the commit.');
  return because(store, `came after ${write.actor} had written $${write.price}, and nothing corrects it.`);
}

function whatSaved(lanes: Lane[]): Judgement['decisive'] {
  const [discard] = movesOf(lanes, 'discard');
  if (discard) return because(discard, 'kept the old row out, because a write had touched the entry.');
  const [wait] = movesOf(lanes, 'wait', 'cache-wait');
  return because(wait, 'kept the write back until the stalled call had finished with the cache.');
}

import { because, type Facts, type Judgement, type Move, movesOf } from './judgement.js';
import type { Lane } from './stage.js';

export function judgeFreshness(facts: Facts): Judgement {
  const { lanes, databasePrice, cachedPrice } = facts;
  const figures = pricesOf(facts);
  if (cachedPrice !== null && cachedPrice !== databasePrice) {
    const summary = 'The cache keeps an old price until it expires.';
    return {
      verdict: 'stale',
      tone: 'bad',
      headline: 'Stale',
      summary,
      figures,
      decisive: whatSpoiled(lanes),
    };
  }

  const writtenAt = movesOf(lanes, 'write', 'commit').at(-1)?.at ?? Infinity;
  const answers = movesOf(lanes, 'return');
  const answerTo = (hit: Move): Move | undefined =>
    answers.find(({ actor, at }) => actor === hit.actor && at >= hit.at);
  const oldHit = movesOf(lanes, 'hit').find(
    (hit) => hit.at > writtenAt && answerTo(hit)?.price !== databasePrice,
  );
  if (!oldHit) {
    const summary = 'No reader got an old price after the write.';
    return {
      verdict: 'consistent',
      tone: 'good',
      headline: 'Consistent',
      summary,
      figures,
      decisive: whatSaved(lanes),
    };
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

function pricesOf({ databasePrice, cachedPrice }: Facts): Judgement['figures'] {
  return [
    ['Database', `$${databasePrice}`],
    ['Cache', cachedPrice === null ? 'empty' : `$${cachedPrice}`],
  ];
}

function whatSpoiled(lanes: Lane[]): Judgement['decisive'] {
  const [store, write, commit, eviction] = (['store', 'write', 'commit', 'delete'] as const).map((kind) =>
    movesOf(lanes, kind).at(-1),
  );
  if (!store || !write) return undefined;
  if (store.at < write.at) return because(eviction, `did not reach the copy that ${store.actor} had stored.`);
  if (commit && store.at < commit.at)
    return because(store, 'put the old row back, after the eviction and before the commit.');
  return because(store, `came after ${write.actor} had written $${write.price}, and nothing corrects it.`);
}

function whatSaved(lanes: Lane[]): Judgement['decisive'] {
  const [discard] = movesOf(lanes, 'discard');
  if (discard) return because(discard, 'kept the old row out of the cache.');
  const [wait] = movesOf(lanes, 'wait', 'cache-wait');
  if (wait) return because(wait, 'kept the write back until the stalled call had finished with the cache.');
  return because(movesOf(lanes, 'delete').at(-1), 'emptied every copy before the write returned.');
}

/** For each kind of step: its classes, and its words. A `pause` lasts until the actor's next step. */
const STEPS = {
  call: ['request', ({ price }) => `asks to set $${price}`],
  buy: ['request', () => 'asks to buy'],
  deliver: ['request', () => 'gets the webhook'],
  submit: ['request', ({ note }) => `POST with key ${note}`],
  answer: ['request', ({ note }) => `gets ${note}`],
  return: ['request', ({ price, note }) => `returns ${price ? `$${price}` : (note ?? '')}`],
  reject: ['request', ({ note }) => `throws “${note}”`],

  begin: ['database', () => 'DB begin'],
  load: ['database', ({ price, note }) => (note ? `DB read: list with $${price}` : `DB read $${price}`)],
  write: ['database', ({ price }) => `DB write $${price}`],
  refuse: ['database', ({ price }) => `DB refuses $${price}: old token`],
  fail: ['database', () => 'DB read fails'],
  count: ['database', ({ note }) => `DB read: ${note} in stock`],
  take: ['database', ({ note }) => `DB write: ${note} in stock`],
  order: ['database', ({ note }) => `DB write: order ${note}`],
  commit: ['database', () => 'DB commit'],

  hit: ['cache', ({ note = '' }) => `cache hit ${note}`],
  miss: ['cache', ({ note = '' }) => `cache miss ${note}`],
  store: ['cache', ({ price, note = '' }) => `cache set $${price} ${note}`],
  discard: ['cache', ({ price }) => `cache refuses $${price}`],
  hide: ['cache', ({ note }) => `cache hides ${note}`],
  delete: ['cache', ({ note }) => (note ? `cache evicts ${note}` : 'cache delete')],
  stale: ['cache', () => 'cache serves the expired entry'],
  expire: ['cache', () => 'the entry expires'],
  'cache-wait': [
    'cache pause',
    ({ note }) => (note === 'writer' ? 'waits for its turn to write' : 'waits for the entry'),
  ],

  wait: ['lock pause', () => 'waits for lock'],
  acquire: ['lock', ({ note }) => (note === 'read-lock' ? 'shares read lock' : 'takes exclusive lock')],
  release: ['lock', () => 'releases lock'],
  lost: ['lock', () => 'lease runs out'],

  stall: ['mishap pause', () => 'stalls'],
  wake: ['mishap', () => 'wakes up, unaware'],
  killed: ['mishap', () => 'is killed with SIGKILL'],
  outage: ['mishap', () => 'the database goes down'],
  silence: ['mishap', ({ note }) => `${note} stops answering`],
};

export const classesOf = (step) => STEPS[step.kind][0];

/** The calls of a crowd pause at different times, so theirs has no one end. */
export const isPause = (step) => classesOf(step).includes('pause') && step.times === 1;

export const wordsOf = (step) => STEPS[step.kind][1](step).trim() + (step.times > 1 ? ` ×${step.times}` : '');

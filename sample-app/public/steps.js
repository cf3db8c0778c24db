/** For each kind of step: its classes, and its words. A `pause` lasts until the actor's next step. */
const STEPS = {
  call: ['request', ({ price }) => `asks to set $${price}`],
  buy: ['request', () => 'asks to buy'],
  deliver: ['request', () => 'gets the webhook'],
  return: ['request', ({ price, note }) => `returns ${price ? `$${price}` : (note ?? '')}`.trim()],
  reject: ['request', ({ note }) => `throws “${note}”`],

  begin: ['database', () => 'DB begin'],
  load: ['database', ({ price }) => `DB read $${price}`],
  write: ['database', ({ price }) => `DB write $${price}`],
  refuse: ['database', ({ price }) => `DB refuses $${price}: old token`],
  count: ['database', ({ note }) => `DB read: ${note} in stock`],
  take: ['database', ({ note }) => `DB write: ${note} in stock`],
  order: ['database', ({ note }) => `DB write: order ${note}`],
  commit: ['database', () => 'DB commit'],

  hit: ['cache', ({ note }) => (note === 'near' ? 'hit in memory' : 'cache hit')],
  miss: ['cache', () => 'cache miss'],
  store: ['cache', ({ price }) => `cache set $${price}`],
  discard: ['cache', ({ price }) => `cache refuses $${price}`],
  delete: ['cache', ({ note }) => (note ? `cache evicts ${note}` : 'cache delete')],
  expire: ['cache', () => 'the entry expires in Redis'],
  'cache-wait': ['cache pause', ({ note }) => `waits for the ${note}`],

  wait: ['lock pause', () => 'waits for lock'],
  acquire: ['lock', ({ note }) => (note === 'read-lock' ? 'shares read lock' : 'takes exclusive lock')],
  release: ['lock', () => 'releases lock'],
  lost: ['lock', () => 'lease runs out'],

  stall: ['mishap pause', () => 'stalls'],
  killed: ['mishap', () => 'is killed with SIGKILL'],
};

export const classesOf = (step) => STEPS[step.kind][0];

export const isPause = (step) => classesOf(step).includes('pause');

export const wordsOf = (step) => STEPS[step.kind][1](step) + (step.times > 1 ? ` ×${step.times}` : '');

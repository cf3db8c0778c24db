import { OURS } from '../contenders/index.mjs';
import { repeat, sampleThroughput } from './shared.mjs';

function sharing(name, tasks) {
  return {
    name,
    title: `${tasks} readers sharing one name, section = GET`,
    contenders: [OURS],
    metrics: ['rate', 'redisCpu', 'longestScript'],
    createJobs(contender, redis) {
      const read = () => redis.get('counter');
      return { run: (seconds) => repeat(tasks, seconds, () => contender.withReadLock('catalog', read)) };
    },
    sample: sampleThroughput,
  };
}

export const readers = sharing('readers', 64);
export const readersTenfold = sharing('readers-x10', 640);

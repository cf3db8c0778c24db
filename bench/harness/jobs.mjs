import { inspect } from 'node:util';

/** The child's half of `Worker`: answers each call with the job of that name, and ends with its parent. */
export function serveJobs(jobs) {
  async function answer({ job, input }) {
    try {
      process.send({ result: await jobs[job](input) });
    } catch (error) {
      process.send({ error: inspect(error) });
    }
  }
  process.on('message', (message) => void answer(message));
  process.on('disconnect', () => process.exit());
}

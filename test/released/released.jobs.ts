// The same jobs, on the last release. This file runs from build/test/released.
export * from './jobs.js';

const entry = '../../../test/released/package/node_modules/nestjs-redisson/dist/esm/index.js';
export const library = await import(entry);

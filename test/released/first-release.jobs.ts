// The same jobs, on 0.1.0. This file runs from build/test/released.
export * from './jobs.js';

const entry = '../../../test/released/package/node_modules/first-release/dist/esm/index.js';
export const library = await import(entry);

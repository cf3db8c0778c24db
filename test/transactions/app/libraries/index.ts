// The transaction managers, which need no set-up, and two clients that are not providers, which do.
// A process loads only the one that it uses.
import type { Library, Setup } from './library.js';

export const libraries = {
  typeorm: async (setup) => (await import('./typeorm.js')).setUp(setup, (await import('typeorm')).DataSource),
  'typeorm-transactional': async (setup) =>
    (await import('./typeorm-transactional.js')).setUp(setup, 'ASYNC_LOCAL_STORAGE'),
  'typeorm-transactional on cls-hooked': async (setup) =>
    (await import('./typeorm-transactional.js')).setUp(setup, 'CLS_HOOKED'),
  'nestjs-cls': async (setup) => (await import('./nestjs-cls.js')).setUp(setup),
  kysely: async (setup) => (await import('./kysely.js')).setUp(setup),
} satisfies Record<string, (setup: Setup) => Promise<Library>>;

export type LibraryName = keyof typeof libraries;

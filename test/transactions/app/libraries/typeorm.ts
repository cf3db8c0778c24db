import { AsyncLocalStorage } from 'node:async_hooks';
import { followTransactions } from 'nestjs-redisson/typeorm';
import type { DataSource, EntityManager } from 'typeorm';
import { decoratorOf, type Library, optionsFor, type Setup } from './library.js';

export async function setUp({ url, follow }: Setup, Source: typeof DataSource): Promise<Library> {
  const dataSource = await new Source(optionsFor(url)).initialize();
  if (follow) followTransactions(dataSource);
  const current = new AsyncLocalStorage<EntityManager>();
  return {
    imports: [],
    Transactional: decoratorOf(({ propagation, isolation }, work) => {
      const open = current.getStore();
      if (open && !propagation) return work();
      const parent = propagation === 'savepoint' && open ? open : dataSource.manager;
      const callback = (manager: EntityManager) => current.run(manager, work);
      return isolation ? parent.transaction(isolation, callback) : parent.transaction(callback);
    }),
    query: (sql, parameters) => (current.getStore() ?? dataSource).query(sql, parameters),
  };
}

import { expect, it } from '@jest/globals';
import { Cached, CacheEvict } from 'nestjs-redisson';
import { useApps } from './apps.js';

const { redis, service } = useApps();

// One test, since what the default cache knows of a class lasts as long as the process.
it('refuses a forgotten cache option, and not methods that share a template', async () => {
  class Worker {
    @CacheEvict('#{0}')
    async remove(id: number) {
      return id;
    }
  }
  expect(await (await service(Worker)).remove(1)).toBe(1);

  class Products {
    @Cached('#{0}', { cache: 'products', ttl: '1m' })
    async find(id: number) {
      return id;
    }
    @CacheEvict('#{0}')
    async remove(_id: number) {}
    @CacheEvict('#{0}', { cache: 'default' })
    async removeElsewhere(_id: number) {}
  }
  const products = await service(Products);
  await expect(products.remove(1)).rejects.toThrow('Products.remove would change the default cache');
  await products.removeElsewhere(1);

  class Users {
    @Cached('#{0}', { ttl: '1m' })
    async find(id: number) {
      return id;
    }
    @Cached('name:#{0}', { ttl: '1m' })
    async name(id: number) {
      return `user ${id}`;
    }
    @CacheEvict('name:#{0.id}')
    async rename(_user: { id: number }) {}
  }
  const users = await service(Users);
  await Promise.all([users.find(1), users.name(1), users.rename({ id: 1 })]);
  expect(redis.logs).toEqual([]);

  class Orders {
    @Cached('#{0}', { ttl: '1m' })
    async find(id: number) {
      return id;
    }
  }
  await (await service(Orders)).find(1);
  expect(redis.logs).toEqual([]);
});

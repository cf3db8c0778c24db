import type { Cell } from './plan.js';

const WITH_CALLBACK = [
  ['TypeORM', 'postgres'],
  ['TypeORM 0.3', 'mariadb'],
  ['Prisma', 'postgres'],
  ['Prisma after $extends', 'postgres'],
  ['Mongoose', 'mongodb'],
  ['the MongoDB driver', 'mongodb'],
  ['Drizzle', 'postgres'],
  ['Drizzle', 'mariadb'],
  ['MikroORM', 'postgres'],
  ['Sequelize', 'postgres'],
  ['Sequelize', 'mariadb'],
  ['Knex', 'mariadb'],
  ['Knex with trx.commit', 'postgres'],
  ['Kysely', 'mariadb'],
  ['Kysely beside its pool', 'postgres'],
] as const;

const BY_HAND = [
  ['TypeORM', 'mariadb'],
  ['TypeORM 0.3', 'postgres'],
  ['Mongoose', 'mongodb'],
  ['the MongoDB driver', 'mongodb'],
  ['MikroORM', 'postgres'],
  ['Sequelize', 'postgres'],
  ['Knex', 'postgres'],
  ['Kysely', 'postgres'],
  ['Kysely beside its pool', 'mariadb'],
  ['a pool', 'postgres'],
  ['a pool', 'mariadb'],
] as const;

/** Every library in every style that it has, spread over the databases. */
export const CELLS: Cell[] = [
  ...WITH_CALLBACK.map((pair): Cell => [...pair, 'callback']),
  ...BY_HAND.flatMap((pair): Cell[] => [
    [...pair, 'by hand'],
    [...pair, 'by hand, with the handle hidden'],
  ]),
];

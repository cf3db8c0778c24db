import type { Generated } from 'kysely';
import Sqlite from 'libsql';

export interface Tables {
  products: {
    id: Generated<number>;
    name: string;
    price: number;
    stock: number;
    fencing_token: Generated<number>;
  };
  orders: { id: Generated<number>; product_id: number };
  accounts: { name: string; balance: number };
  banner: { text: string; fencing_token: number };
  gate: { locked: 0 | 1 };
  jobs: { id: Generated<number>; name: string; subject: string; status: 'running' | 'done' | 'failed' };
  replicas: { name: string; url: string; pid: number };
}

export function createDatabase(file: string): void {
  const sqlite = new Sqlite(file);
  sqlite.exec(`
    PRAGMA journal_mode = WAL;

    CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL, price INTEGER NOT NULL, stock INTEGER NOT NULL,
      fencing_token INTEGER NOT NULL DEFAULT 0);
    CREATE TABLE orders (id INTEGER PRIMARY KEY, product_id INTEGER NOT NULL REFERENCES products);
    CREATE TABLE accounts (name TEXT PRIMARY KEY, balance INTEGER NOT NULL);
    CREATE TABLE banner (text TEXT NOT NULL, fencing_token INTEGER NOT NULL);
    CREATE TABLE gate (locked INTEGER NOT NULL);
    CREATE TABLE jobs (id INTEGER PRIMARY KEY, name TEXT NOT NULL, subject TEXT NOT NULL, status TEXT NOT NULL);
    CREATE TABLE replicas (name TEXT NOT NULL, url TEXT NOT NULL, pid INTEGER NOT NULL);

    INSERT INTO products VALUES (1, 'Teapot', 10, 50, 0), (2, 'Cup', 3, 50, 0);
    INSERT INTO accounts VALUES ('checking', 100), ('savings', 100);
    INSERT INTO banner VALUES ('Welcome', 0);
    INSERT INTO gate VALUES (1);
  `);
  sqlite.close();
}

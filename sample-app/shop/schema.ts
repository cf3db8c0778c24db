import Sqlite from 'libsql';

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

import { expect, test } from '@jest/globals';
import { Table } from '../../lib/core/table.js';
import { checkSequences, stepOf } from './check.js';

const KEYS = [undefined, 'a', 'b', 'c'];

test('a table has the entries of a Map, in the same order', () =>
  checkSequences(stepOf(['set', 'delete', 'churn'], 0, KEYS.length - 1), async (steps) => {
    const table = new Table<string | undefined, object>();
    const model = new Map<string | undefined, object>();
    for (const [index, { operation, n }] of steps.entries()) {
      for (const entries of [table, model]) {
        if (operation === 'set') entries.set(KEYS[n], { index });
        else if (operation === 'delete') entries.delete(KEYS[n]);
        // Enough deletions for the table to copy its storage.
        else for (let count = 0; count < 100; count++) entries.delete('absent');
      }
      expect([...table]).toEqual([...model.values()]);
      expect(table.size).toBe(model.size);
      expect(KEYS.map((key) => table.get(key))).toEqual(KEYS.map((key) => model.get(key)));
    }
  }));

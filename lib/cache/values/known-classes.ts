import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { type Class, declaredClass, infoOf } from './classes.js';

/** Who stored a value, and the id of each class that it names. Entries of version 0.2.0 have none. */
export interface Origin {
  readonly writer: string;
  readonly ids: Map<string, string>;
}

/** By writer, name and id: the classes that this process has stored, or false where two classes collide. */
const learned = new LRUCache<string, Class | false>({ max: 10_000 });
const localIds = new WeakMap<Class, string>();

const keyOf = (writer: string, name: string, id = ''): string => JSON.stringify([writer, name, id]);

/** Returns whether the key is this class's alone. */
function learn(key: string, type: Class): boolean {
  const isAlone = (learned.get(key) ?? type) === type;
  learned.set(key, isAlone && type);
  return isAlone;
}

/**
 * The classes that a stored value may name. A name from Redis is only ever looked up here.
 *
 * An app may well have an entity and a DTO that are both called User, and reviving one as the other would show
 * its hidden fields. So a class that was not declared counts only with the same source, and only if this process
 * has seen it in a value of the entry's writer, or of this reader.
 */
export class KnownClasses {
  private readonly declared = new Map<string, Class>();

  constructor(
    readonly writer: string,
    readonly roots: readonly Class[],
  ) {
    for (const root of roots) addByName(this.declared, root);
  }

  /** Learns the classes of a value that is being stored. */
  originOf(types: Iterable<Class>): Origin {
    const byName = new Map(this.declared);
    const ids = new Map<string, string>();
    for (const type of types) {
      addByName(byName, type);
      let id = infoOf(type).fingerprint;
      learn(keyOf(this.writer, type.name), type);
      if (!learn(keyOf(this.writer, type.name, id), type)) {
        // No other process could tell the two apart.
        localIds.set(type, (id = localIds.get(type) ?? randomUUID()));
        learn(keyOf(this.writer, type.name, id), type);
      }
      ids.set(type.name, id);
    }
    return { writer: this.writer, ids };
  }

  /** The class for each name among a stored value's instances, if it is known. */
  resolve(instances: ReadonlyMap<string, readonly object[]>, origin?: Origin): Map<string, Class> {
    const found = new Map<string, Class>();
    for (const name of instances.keys()) {
      const seenBy = (writer = this.writer): Class | false | undefined =>
        learned.get(keyOf(writer, name, origin?.ids.get(name)));
      const type = this.declared.get(name) ?? seenBy(origin?.writer) ?? seenBy();
      if (type) found.set(name, type);
    }
    // Fields may declare the others. A Map's iterator also visits what is added on the way.
    for (const [name, owner] of found) {
      if (found.size === instances.size) break;
      for (const key of new Set(instances.get(name)!.flatMap(Object.keys))) {
        const type = declaredClass(owner, key);
        if (!type || !instances.has(type.name) || found.has(type.name)) continue;
        if (this.roots.length > 0 || origin?.ids.get(type.name) === infoOf(type).fingerprint)
          found.set(type.name, type);
      }
    }
    return found;
  }
}

function addByName(byName: Map<string, Class>, type: Class): void {
  if ((byName.get(type.name) ?? type) !== type)
    throw new Error(`two of its classes are both named ${type.name || 'nothing'}`);
  byName.set(type.name, type);
}

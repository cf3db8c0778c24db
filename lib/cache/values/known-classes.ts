import { type Class, declaredClasses, isBuiltIn } from './classes.js';

const byRoot = new WeakMap<Class, Map<string, Class>>();

/**
 * The classes that a stored value may name: those of the `type` option, those that their fields declare,
 * and those that this process has stored under them. A name from Redis is only ever looked up here.
 */
export class KnownClasses {
  private readonly byName: Map<string, Class>;

  constructor(readonly roots: readonly Class[]) {
    this.byName = byRoot.get(roots[0]!) ?? new Map();
    byRoot.set(roots[0]!, this.byName);
    for (const root of roots) this.add(root);
  }

  find(name: string): Class | undefined {
    return this.byName.get(name);
  }

  add(type: Class): void {
    if ((this.byName.get(type.name) ?? type) !== type)
      throw new Error(`two of its classes are both named ${type.name || 'nothing'}`);
    this.byName.set(type.name, type);
  }

  /** Follows the fields of the known classes' instances to the classes that they declare. */
  discover(instances: ReadonlyMap<string, readonly object[]>): void {
    // A Map's iterator also visits what is added on the way.
    for (const [name, owner] of this.byName) {
      for (const instance of instances.get(name) ?? []) {
        for (const key of Object.keys(instance)) {
          for (const type of declaredClasses(owner, instance, key))
            if (instances.has(type.name) && !isBuiltIn(type)) this.add(type);
        }
      }
    }
  }
}

import { invalid } from './arguments.js';
import { hashTag, slotOf, tagForSlot } from './slots.js';

const NAMESPACE = 'nestjs-redisson:';
const BRACE = /[{}]/;

/** Text that, put between braces, hashes to the slot of `key`. */
function slotTag(key: string): string {
  return BRACE.test(key) ? (hashTag(key) ?? tagForSlot(slotOf(key))) : key;
}

/** Names keys and channels. Each starts with the prefix and lies in the slot of its main key. */
export class Keys {
  constructor(
    readonly prefix: string,
    private readonly clustered: boolean,
  ) {
    if (prefix.includes('{') && hashTag(prefix) === undefined) {
      throw invalid('keyPrefix', "free of '{', or contain a whole hash tag such as '{shop}:'", prefix);
    }
  }

  main(name: string): string {
    return this.prefix + name;
  }

  /** What Java Redisson puts into the names that accompany `key`. */
  javaTag(key: string): string {
    return this.inSlotOf(key, key.includes('{') ? key : `{${key}}`);
  }

  /** Java's latch adds braces to every name. */
  javaLatchTag(key: string): string {
    return this.inSlotOf(key, `{${key}}`);
  }

  /** A name that only this library uses. Unlike Java's, it tells `a` from `{a}`. */
  own(kind: string, key: string): string {
    const tagged = BRACE.test(key) ? `{${slotTag(key)}}${key}` : `{${key}}`;
    return `${this.prefix}${NAMESPACE}${kind}:${tagged}`;
  }

  /** Like `own`, for what belongs to one call and needs only the slot. */
  scratch(kind: string, key: string, id: string): string {
    return `${this.prefix}${NAMESPACE}${kind}:{${slotTag(key)}}${id}`;
  }

  /** A key in the library's namespace that brings its own hash tag, if it needs one. */
  internal(name: string): string {
    return this.prefix + NAMESPACE + name;
  }

  isInternal(key: string): boolean {
    return key.startsWith(this.internal(''));
  }

  /** Whether it belongs to a cache. That includes the locks that order a cache's writes. */
  isOfCache(key: string): boolean {
    return key.startsWith(this.internal('cache'));
  }

  private inSlotOf(key: string, javaForm: string): string {
    if (!this.clustered || !BRACE.test(key)) return javaForm;
    const tagged = this.prefix + javaForm;
    return hashTag(tagged) !== undefined && slotOf(tagged) === slotOf(key)
      ? javaForm
      : `{${slotTag(key)}}${key}`;
  }
}

/** A SCAN pattern for the keys that start with exactly this text. */
export function startingWith(text: string): string {
  return `${text.replace(/[\\*?[\]]/g, '\\$&')}*`;
}

import { now } from './clock.js';

export interface RedissonLogger {
  warn(message: string): void;
  error(message: string): void;
}

const MAX_TOPICS = 1000;

/** Writes from background work, so it never throws and never floods. */
export class Log {
  private readonly quietUntil = new Map<string, number>();

  constructor(private readonly logger: RedissonLogger) {}

  isQuietAbout(topic: string): boolean {
    return now() < (this.quietUntil.get(topic) ?? 0);
  }

  /** Warns, then keeps quiet about the topic for `quietFor` ms. */
  warn(topic: string, message: string, quietFor = 1000): void {
    if (this.isQuietAbout(topic)) return;
    if (this.quietUntil.size >= MAX_TOPICS) this.quietUntil.clear();
    this.quietUntil.set(topic, now() + quietFor);
    this.write('warn', message);
  }

  warnOnce(topic: string, message: string): void {
    this.warn(topic, message, Infinity);
  }

  error(message: string): void {
    this.write('error', message);
  }

  private write(level: keyof RedissonLogger, message: string): void {
    try {
      this.logger[level](message);
    } catch {
      // A broken logger must not stop renewals.
    }
  }
}

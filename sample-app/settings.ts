import type { RedissonOptions } from 'nestjs-redisson';
import { fileURLToPath } from 'node:url';

export interface Settings {
  /** Of this replica: A or B, or C for one that a scenario kills. */
  name: string;
  redisUrl: string;
  keyPrefix: string;
  databaseFile: string;
}

/** What the launcher told this replica. */
export function settings(): Settings {
  if (!process.env.SHOP_SETTINGS) throw new Error('Run the sample with `npm start`.');
  return JSON.parse(process.env.SHOP_SETTINGS) as Settings;
}

/** The sample runs from build/sample-app. The page and the code that it shows are in the source folder. */
export function sourcePath(path: string): string {
  return fileURLToPath(new URL(`../../sample-app/${path}`, import.meta.url));
}

export function clientOptions(): RedissonOptions {
  const { redisUrl, keyPrefix } = settings();
  // As an ioredis option, the prefix also covers the app's own commands on @InjectRedis().
  return { url: redisUrl, redis: { keyPrefix }, shutdownTimeout: '3s' };
}

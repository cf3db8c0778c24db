/** One value for the whole process, because an app can load both the ESM and the CommonJS build. */
export function sharedByBuilds<T>(name: string, make: () => T): T {
  return ((globalThis as Record<symbol, T | undefined>)[Symbol.for(`nestjs-redisson.${name}`)] ??= make());
}

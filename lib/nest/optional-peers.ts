import { InvalidArgumentError } from '../core/errors.js';

// Each import names its package and stands in a `try`. A bundler then includes the package where it is
// installed, and goes on without it where it is not.

/** The classes that a package exports. */
export type Peer = Record<string, (new (...args: never[]) => object) | undefined>;

export async function loadCron(): Promise<typeof import('cron')> {
  try {
    return await import('cron');
  } catch (cause) {
    throw new InvalidArgumentError('@OncePerTick reads @Cron with the package "cron". Install it.', {
      cause,
    });
  }
}

export async function loadMicroservices(): Promise<Peer | undefined> {
  try {
    // @ts-ignore: not installed here
    return (await import('@nestjs/microservices')) as Peer;
  } catch {
    return undefined;
  }
}

export async function loadWebsockets(): Promise<Peer | undefined> {
  try {
    // @ts-ignore: not installed here
    return (await import('@nestjs/websockets')) as Peer;
  } catch {
    return undefined;
  }
}

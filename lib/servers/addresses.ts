import type { Redis } from 'ioredis';

/** An IPv6 host has colons of its own. */
export function splitAddress(address: string): { host: string; port: number } {
  const colon = address.lastIndexOf(':');
  return { host: address.slice(0, colon), port: Number(address.slice(colon + 1)) };
}

/** Applies the ioredis option `natMap`. */
export function mapAddress(natMap: Redis['options']['natMap'], announced: string): string {
  const mapped = typeof natMap === 'function' ? natMap(announced) : natMap?.[announced];
  return mapped ? `${mapped.host}:${mapped.port}` : announced;
}

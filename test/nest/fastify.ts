// Before Node 24 jest cannot require() an ES module, which @fastify/middie does. So it is imported here,
// and handed to that require().
import { createRequire } from 'node:module';
import { jest } from '@jest/globals';

const middie = createRequire(import.meta.url).resolve('@fastify/middie');
const pathToRegexp = createRequire(middie).resolve('path-to-regexp');
const loaded: unknown = await import(pathToRegexp);
jest.doMock(pathToRegexp, () => loaded);

export const { FastifyAdapter } = await import('@nestjs/platform-fastify');

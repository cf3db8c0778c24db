/** Each has a script of its own, so that `npm test` stays short. Paths are from test/. */
const slowSuites = {
  processes: [
    '*/processes.test.ts',
    'sample/*.test.ts',
    'operations/command.test.ts',
    'nest/shutdown.test.ts',
    'nest/types.test.ts',
    'java/*.test.ts',
    'tools/*.test.ts',
  ],
  faults: ['faults/**/*.test.ts'],
  released: ['released/**/*.test.ts'],
  neighbours: ['neighbours/*.test.ts'],
  transactions: ['transactions/*.test.ts'],
  package: ['package/**/*.test.ts'],
  browser: ['browser/**/*.test.ts'],
};

const shared = {
  testEnvironment: 'node',
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['ts-jest', { useESM: true, tsconfig: 'test/tsconfig.json' }] },
  moduleNameMapper: {
    '^nestjs-redisson$': '<rootDir>/lib/index.ts',
    '^nestjs-redisson/(.*)$': ['<rootDir>/lib/$1/index.ts', '<rootDir>/lib/integrations/$1/index.ts'],
    '^(\\.{1,2}/.*)\\.js$': '$1',
  },
  roots: ['<rootDir>/test'],
};

export default {
  // The tests mostly wait for leases and processes, so they use more workers than small machines have cores.
  maxWorkers: 3,
  testTimeout: 60_000,
  projects: [
    {
      ...shared,
      displayName: 'main',
      testMatch: [
        '**/*.test.ts',
        ...Object.values(slowSuites)
          .flat()
          .map((path) => `!**/test/${path}`),
      ],
    },
    ...Object.entries(slowSuites).map(([suite, paths]) => ({
      ...shared,
      displayName: suite,
      testMatch: paths.map((path) => `<rootDir>/test/${path}`),
    })),
  ],
};

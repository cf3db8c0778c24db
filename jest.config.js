const slowSuites = ['faults', 'package', 'browser'];

const shared = {
  testEnvironment: 'node',
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['ts-jest', { useESM: true, tsconfig: 'test/tsconfig.json' }] },
  moduleNameMapper: {
    '^nestjs-redisson$': '<rootDir>/lib/index.ts',
    '^nestjs-redisson/(.*)$': '<rootDir>/lib/$1/index.ts',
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
      testMatch: ['**/*.test.ts'],
      testPathIgnorePatterns: slowSuites.map((suite) => `<rootDir>/test/${suite}/`),
    },
    ...slowSuites.map((suite) => ({
      ...shared,
      displayName: suite,
      testMatch: [`<rootDir>/test/${suite}/**/*.test.ts`],
    })),
  ],
};

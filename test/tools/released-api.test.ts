import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { compilerOptions, project } from './project.js';

/** A declaration at its release and today. `X` is its name, and `«old→new»` is what has changed. */
type Change = string;

const input = (type: string) => `${type}; export declare function useX(value: X): void`;
const output = (type: string) => `${type}; export declare function getX(): X`;

const BREAKS: Record<string, Change> = {
  RemovedExport: '«export →»declare function X(): void',
  ValueBecomesType: 'export «declare class→interface» X {}',
  RemovedMethod: 'export declare class X { «open(): void→» }',
  RemovedStatic: 'export declare class X { «static open(): void→» }',
  ProtectedMethod: 'export declare class X { «→protected» open(): void }',
  AbstractClass: 'export declare «→abstract» class X {}',
  RemovedBase: 'export declare class X «extends Error→» {}',
  RemovedOption: input('export interface X { a?: 1; «b?: 1→» }'),
  RemovedInheritedOption: input(
    'interface BaseX { «b?: 1;→» c?: 1 } export interface X extends BaseX { a?: 1 }',
  ),
  RemovedNestedOption: input('export interface X { a?: boolean | { b?: 1; «c?: 1→» }[] }'),
  RemovedInlineOption: 'export declare function X<T>(value: T, options?: { a?: 1; «b?: 1→» }): T',
  RemovedOptionalResult: 'export declare function X(): Promise<{ a: 1; «b?: 1→» } | null>',
  RemovedOptionalMethod: output('export interface X { a: 1; «b?(): void→» }'),
  OtherOptions: `export interface FewX { a?: 1 } export interface ManyX extends FewX { b?: 1 }
    export declare function X(options?: «ManyX→FewX», few?: FewX): void`,
  RequiredOption: input('export interface X { a«?→»: 1 }'),
  NewRequiredOption: input('export interface X { a?: 1; «→b: 1» }'),
  NarrowerOption: input('export interface X { a?: number« | string→» }'),
  NarrowerAlias: input('export type X = number« | string→»'),
  NarrowerHiddenAlias: 'type KeyX = number« | string→»; export declare function X(key: KeyX): void',
  NarrowerGenericOption: `export interface X { a?: number« | string→» }
    interface FactoryX<O> { (options: O): void } export declare const useX: FactoryX<X>`,
  NarrowerMethod: output('export interface X { open(key: number« | string→»): void }'),
  NarrowerGenericMethod: 'export declare class X { run<T>(fn: () => T, key: number« | string→»): T }',
  NarrowerStatic: 'export declare class X { static open(key: number« | string→»): void }',
  NarrowerConstructor: 'export declare class X { constructor(key: number« | string→») }',
  NarrowerOverloads:
    'export declare class X { open(key: number« | string→»): void; «→open(key: null): void» }',
  NarrowerConstraint: 'export declare function X<T«→ extends string»>(value: T): T',
  RemovedOverload: 'export declare class X { open(key: number): void; «open(key: string): void→» }',
  RemovedParameter: 'export declare function X(a: 1«, b?: 1→»): void',
  RemovedRest: 'export declare function X(«...names: string[]→name?: string»): void',
  RequiredParameter: 'export declare function X(a«?: 1→: 1 | undefined»): void',
  CallbackGetsLess: 'export declare function X(fn: (a: 1«, b: 1→») => void): void',
  ImplementerGetsMore: input('export interface X { warn(text: string«→ | Error»): void }'),
  WiderResult: 'export declare function X(): Promise<number«→ | null»>',
  OptionalResult: output('export interface X { a«→?»: 1 }'),
  RemovedCode: output("export type X = 'A' | 'B'« | 'C'→»"),
  RemovedDefault: output('export interface X<T« = string→»> { a: T }').replace('): X', '): X<1>'),
  BothWays: `${input('export interface X { a: 1; «→b: 1» }')}; export declare function getX(): X`,
};

const ADDITIONS: Record<string, Change> = {
  NewExport: '«→export »declare function X(): void',
  TypeBecomesValue: 'export «interface→declare class» X {}',
  NewOption: input('export interface X { a?: 1; «→b?: 1» }'),
  WiderOption: input('export interface X { a«: number→?: number | string» }'),
  WiderGenericOption: `export interface X { a?: number«→ | string» }
    interface FactoryX<O> { (options: O): void } export declare const useX: FactoryX<X>`,
  MoreOptions: `export interface FewX { a?: 1 } «→export interface ManyX extends FewX { b?: 1 }»
    export declare function X(options?: «FewX→ManyX»): void`,
  NewMember: output(
    'export interface X { a: 1; run<T>(fn: (self: X) => T): T; «→extend(by: number): void» }',
  ),
  NewMemberOfPassedClass: `export declare class X { private secret; «→open(): void» }
    export declare class UserX { constructor(client: X) }`,
  WiderMethod: 'export declare class X { open(key: number«→ | string»): void }',
  WiderConstructor: 'export declare class X { constructor(key: number«→ | string, more?: 1») }',
  WiderToRest: 'export declare function X(«name: string→...names: string[]»): void',
  WiderToList: 'export declare function X(names: «→readonly »string[]): void',
  NewParameter: 'export declare function X(a: 1«→, b?: 1»): void',
  NewOverload:
    'export declare class X { «→open(key: 1, more: 1): 1;» open<T>(key: T, options?: { a?: 1 }): T }',
  RicherResult: 'export declare function X(): Promise<{ a: 1«→; b: 1» }« | null→»>',
  CallbackGetsMore: 'export declare function X(fn: (a: 1«→, b: 1») => void): void',
  NewCode: `export type X = 'A' | 'B'«→ | 'C'»; export declare class ErrorX { readonly code: X }`,
  NewEvent: 'export interface X { a: { id: 1 }; «→b: { id: 1 }» }',
  NewTypeParameter: output('export interface X«→<T = string>» { a: «string→T» }'),
  RenamedHiddenType: 'type «A→B»X = string; export declare function X(key: «A→B»X): void',
  SameSymbol: 'export declare const X: unique symbol',
};

function sourceOf(changes: Record<string, Change>, side: '$1' | '$2') {
  return Object.entries(changes)
    .map(([name, text]) => text.replace(/«(.*?)→(.*?)»/g, side).replace(/X\b/g, name))
    .join(';\n')
    .concat(';\nexport {};');
}

/** Releases the library with the old side of each change, and then gives it the new side. */
async function changed(changes: Record<string, Change>) {
  const { cwd, write, run } = await project({
    'package.json': JSON.stringify({ name: 'demo', exports: { '.': { import: './index.js' } } }),
    'tsconfig.esm.json': JSON.stringify({ compilerOptions, include: ['lib'] }),
    'api.released.txt': '',
    'lib/index.ts': sourceOf(changes, '$1'),
  });
  const snapshot = () => readFile(join(cwd, 'api.snapshot.txt'), 'utf8');
  expect(await run('check-api', '--write')).toEqual([0, '']);
  const released = await snapshot();
  await write('api.released.txt', released);
  expect(await run('check-api')).toEqual([0, '']);
  await write('lib/index.ts', sourceOf(changes, '$2'));
  return { write, run, released, snapshot };
}

describe('check:api', () => {
  test('refuses each removal and narrowing, even with --write', async () => {
    const { run, released, snapshot } = await changed(BREAKS);
    const [code, stderr] = await run('check-api', '--write');
    const blamed = new Set(stderr.match(/(?<=^- )\w+/gm));
    expect(Object.keys(BREAKS).filter((name) => !blamed.has(name))).toEqual([]);
    expect(stderr).toContain('- RemovedNestedOption.a.c is gone\n');
    expect(stderr).toContain('- NarrowerMethod.open accepts or promises less\n');
    expect(code).toBe(1);
    expect(await snapshot()).toBe(released);
  });

  test('accepts each addition and widening', async () => {
    const { run, released, snapshot } = await changed(ADDITIONS);
    expect(await run('check-api', '--write')).toEqual([0, '']);
    expect(await snapshot()).not.toBe(released);
  });

  test('refuses the removal of an entry point, and a released type that it cannot resolve', async () => {
    const { write, run } = await changed({ Kept: 'export type X = 1' });
    await write(
      'api.released.txt',
      '// Exports of demo\ntype Kept\n\n// Exports of demo/extra\ntype Extra\n\ntype Extra = 1;\ntype Kept = Unknown;\n',
    );
    expect(await run('check-api', '--write')).toEqual([
      1,
      expect.stringMatching(/- Extra is no longer a type of demo\/extra\n- Kept no longer compiles/),
    ]);
  });
});

// Finds what would stop a program written against a release from compiling. Each released declaration is
// compared with its successor alone: the exported types that it mentions are today's, as they would be in
// that program, and are judged in their own turn.
import { resolve } from 'node:path';
import ts from 'typescript';
import { programOf, textOf } from '../typescript-program.mjs';
import { lossesOf } from './losses.mjs';
import { directionsOf, nameOf, parseSnapshot } from './released.mjs';
import { withStrictMethods } from './strict-methods.mjs';

const DECLARATION = /^((?:abstract )?class|function|const|interface|type) (\w+)/gm;

/** Functions whose two parameters have a name's released and current types. Their bodies are empty. */
function probesOf(statement, { name, isValue }) {
  const probe = (form, generics, use) =>
    `function ${form}$${name}${generics}(old: ${use(`Released${name}`)}, now: ${use(name)}) {}`;
  const probes = isValue ? [probe('value', '', (each) => `typeof ${each}`)] : [];
  if (ts.isFunctionDeclaration(statement) || ts.isVariableStatement(statement)) return probes;

  const all = statement.typeParameters ?? [];
  const required = all.filter((parameter) => !parameter.default);
  const list = (texts) => (texts.length > 0 ? `<${texts.join(', ')}>` : '');
  const typeProbe = (form, parameters) =>
    probe(
      form,
      list(parameters.map((parameter) => parameter.getText())),
      (each) => each + list(parameters.map((parameter) => parameter.name.text)),
    );
  return [
    ...probes,
    typeProbe('type', all),
    ...(required.length < all.length ? [typeProbe('bare', required)] : []),
  ];
}

/** The members to blame when `source` is not assignable to `target`. */
function misfitsOf(checker, source, target) {
  return checker.getPropertiesOfType(target).filter((member) => {
    if (member.flags & ts.SymbolFlags.Prototype || member.name.startsWith('__@')) return false;
    const other = checker.getPropertyOfType(source, member.name);
    return other
      ? !checker.isTypeAssignableTo(checker.getTypeOfSymbol(other), checker.getTypeOfSymbol(member))
      : !(member.flags & ts.SymbolFlags.Optional);
  });
}

function compare(checker, old, now, directions) {
  const isSymbol = (type) => type.flags & ts.TypeFlags.UniqueESSymbol;
  if (isSymbol(old) && isSymbol(now)) return [];
  // A named list of words, such as the error codes, may grow and may not shrink, whichever way it travels.
  const isWords = old.isUnion() && old.types.every((type) => type.isStringLiteral());
  return [...(isWords ? ['in'] : directions)].flatMap((direction) => {
    const losses = lossesOf(checker, old, now, direction);
    const [source, target] = direction === 'in' ? [old, now] : [now, old];
    if (losses.length > 0 || checker.isTypeAssignableTo(source, target)) return losses;

    const complaint = direction === 'in' ? 'accepts less' : 'accepts or promises less';
    const members = old.isUnion() ? [] : misfitsOf(checker, source, target);
    return members.length > 0 ? members.map(({ name }) => `.${name} ${complaint}`) : [` ${complaint}`];
  });
}

/**
 * @param current Today's `snapshot`, its `declarations` by file, each entry point's file in `sources`, and the
 * compiler's `options`.
 * @returns One line for each break, starting with the name of the export.
 */
export function breaksSince(releasedSnapshot, { snapshot, declarations, sources, options }) {
  const released = parseSnapshot(releasedSnapshot);
  const { exports } = parseSnapshot(snapshot);
  const survives = ({ entry, name, isValue }) =>
    exports.some((now) => now.entry === entry && now.name === name && (now.isValue || !isValue));
  const kept = new Map(released.exports.filter(survives).map((each) => [each.name, each]));
  const { statements } = ts.createSourceFile('api.ts', released.declarations, ts.ScriptTarget.Latest, true);
  const directions = directionsOf(statements, released.exports);

  const text = [
    ...[...kept.values()].map(
      ({ entry, name }) =>
        `import { ${name} } from ${JSON.stringify(sources.get(entry).replace(/ts$/, 'js'))};`,
    ),
    released.declarations.replace(
      DECLARATION,
      (_, keyword, name) => `declare ${keyword} ${kept.has(name) ? 'Released' : ''}${name}`,
    ),
    ...[...kept.values()].flatMap((each) =>
      probesOf(
        statements.find((statement) => nameOf(statement) === each.name),
        each,
      ),
    ),
    'export {};',
  ].join('\n');
  const path = resolve(options.rootDir, 'released-api.ts');
  const program = programOf(
    new Map([...declarations, [path, text]].map(([file, source]) => [file, withStrictMethods(source)])),
    { ...options, noUnusedLocals: false, noUnusedParameters: false, isolatedModules: false },
  );
  const checker = program.getTypeChecker();
  const file = program.getSourceFile(path);

  const errors = [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map(
    (diagnostic) => {
      const name = nameOf(file.statements.find(({ end }) => diagnostic.start < end)) ?? 'An import';
      return `${name.replace(/^(Released|\w+\$)/, '')} no longer compiles: ${textOf(diagnostic)}`;
    },
  );
  const changes = file.statements
    .filter((statement) => ts.isFunctionDeclaration(statement) && statement.body)
    .flatMap((probe) => {
      const name = nameOf(probe).split('$')[1];
      const [old, now] = probe.parameters.map(({ type }) => checker.getTypeFromTypeNode(type));
      return compare(checker, old, now, directions.get(name)).map((change) => name + change);
    });
  const removals = released.exports
    .filter((each) => !survives(each))
    .map(({ entry, name, isValue }) => `${name} is no longer a ${isValue ? 'value' : 'type'} of ${entry}`);
  return [...new Set([...removals, ...errors, ...changes])];
}

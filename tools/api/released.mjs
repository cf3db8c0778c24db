// Reads the snapshot of a released API.
import ts from 'typescript';

const EXPORTS = /^\/\/ Exports of (.*)\n((?:(?:type|value) \w+\n)*)/gm;

/** `exports` lists each entry point's names. `declarations` is the rest of the text, which is TypeScript. */
export function parseSnapshot(text) {
  const exports = [...text.matchAll(EXPORTS)].flatMap(([, entry, lines]) =>
    [...lines.matchAll(/(\w+) (\w+)/g)].map(([, kind, name]) => ({ entry, name, isValue: kind === 'value' })),
  );
  return { exports, declarations: text.replace(EXPORTS, '') };
}

export const nameOf = (statement) => (statement.declarationList?.declarations[0] ?? statement).name?.text;

/**
 * Which way values of each named type travel: `in` from a program to the library, `out` from it, or both.
 * A parameter turns the direction round, so a callback's parameter comes out.
 */
export function directionsOf(statements, exports) {
  const directions = new Map();
  const seen = new Set();

  function enter(name, direction, typeArguments = [], outer = new Map()) {
    for (const statement of statements.filter((each) => nameOf(each) === name)) {
      // A program passes on the instance that the library's own class made.
      const way = ts.isClassDeclaration(statement) ? 'out' : direction;
      const key = `${statement.pos} ${way} ${typeArguments.map((argument) => argument.pos).join()}`;
      if (seen.has(key)) continue;
      seen.add(key);
      directions.set(name, (directions.get(name) ?? new Set()).add(way));
      const bound = typeArguments.map((argument, index) => [
        statement.typeParameters?.[index]?.name.text,
        (use) => visit(argument, use, outer),
      ]);
      visit(statement, way, new Map(bound));
    }
  }

  function visit(node, direction, bound) {
    const name = (node.typeName ?? (ts.isExpressionWithTypeArguments(node) && node.expression))?.text;
    if (bound.has(name) && name) return void bound.get(name)(direction);
    if (name && statements.some((each) => nameOf(each) === name)) {
      return enter(name, direction, node.typeArguments, bound);
    }
    const inner = ts.isParameter(node) ? { in: 'out', out: 'in' }[direction] : direction;
    ts.forEachChild(node, (child) => visit(child, inner, bound));
  }

  for (const { name } of exports.filter(({ isValue }) => isValue)) enter(name, 'out');
  // What no signature mentions, such as an event, is something that the library gives.
  for (const { name } of exports.filter((each) => !directions.has(each.name))) enter(name, 'out');
  return directions;
}

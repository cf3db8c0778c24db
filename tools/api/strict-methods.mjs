import ts from 'typescript';

const { factory } = ts;
const isMethod = (member) => ts.isMethodSignature(member) || ts.isMethodDeclaration(member);
const keyOf = (method) => `${ts.getCombinedModifierFlags(method)} ${method.name.getText()}`;

/** The compiler lets a method's parameter narrow, but not a function's. This makes each method a property. */
export function withStrictMethods(text) {
  const source = ts.createSourceFile('api.ts', text, ts.ScriptTarget.Latest, true);
  const transformer = (context) =>
    function visit(node) {
      if (!isMethod(node)) return ts.visitEachChild(node, visit, context);
      const overloads = node.parent.members.filter(
        (other) => isMethod(other) && keyOf(other) === keyOf(node),
      );
      if (overloads[0] !== node) return undefined;
      const signatures = overloads
        .map((overload) => ts.visitEachChild(overload, visit, context))
        .map(({ typeParameters, parameters, type }) =>
          factory.createCallSignature(typeParameters, parameters, type),
        );
      const parts = [
        node.modifiers,
        node.name,
        node.questionToken,
        factory.createTypeLiteralNode(signatures),
      ];
      return ts.isMethodSignature(node)
        ? factory.createPropertySignature(...parts)
        : factory.createPropertyDeclaration(...parts, undefined);
    };
  return ts
    .createPrinter({ removeComments: true })
    .printFile(ts.transform(source, [transformer]).transformed[0]);
}

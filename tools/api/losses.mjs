import ts from 'typescript';

/**
 * What `now` has lost although it may be assignable: an optional property, an optional parameter, a parameter's
 * being optional, or what a constructor accepts. Returns one phrase for each, starting with its path.
 */
export function lossesOf(checker, released, current, direction) {
  const typeOf = (symbol) => checker.getTypeOfSymbol(symbol);
  const partsOf = (type) =>
    (type.isUnion() ? type.types : [type]).filter(
      (part) => part.flags & (ts.TypeFlags.Object | ts.TypeFlags.Intersection),
    );
  const isRest = ({ valueDeclaration }) => valueDeclaration?.dotDotDotToken !== undefined;
  const required = ({ parameters }) =>
    parameters.filter((each) => !isRest(each) && !each.valueDeclaration?.questionToken).length;
  /** A change that no alternative allows is reported as the nearest one sees it. */
  const fewest = (alternatives) => alternatives.sort((a, b) => a.length - b.length)[0];
  const open = [];

  function compare(old, now, path, given) {
    if (old === now || open.some((pair) => pair[0] === old && pair[1] === now)) return [];
    open.push([old, now]);
    const losses = partsOf(old).flatMap(
      (part) => fewest(partsOf(now).map((other) => compareObjects(part, other, path, given))) ?? [],
    );
    open.pop();
    return losses;
  }

  function compareObjects(old, now, path, given) {
    if (old === now) return [];
    const isList = (type) => checker.isArrayType(type);
    const isWrapper = (type) => ['Promise', 'PromiseLike'].includes(type.symbol?.name);
    if (
      (old.objectFlags & ts.ObjectFlags.Reference && old.target === now.target) ||
      [isList, isWrapper].some((is) => is(old) && is(now))
    ) {
      const others = checker.getTypeArguments(now);
      return checker
        .getTypeArguments(old)
        .flatMap((argument, index) => (others[index] ? compare(argument, others[index], path, given) : []));
    }
    const properties = new Map(checker.getPropertiesOfType(now).map((each) => [each.escapedName, each]));
    return [
      ...checker.getPropertiesOfType(old).flatMap((property) => {
        const [other, place] = [properties.get(property.escapedName), `${path}.${property.name}`];
        if (property.flags & ts.SymbolFlags.Prototype) return [];
        return other ? compare(typeOf(property), typeOf(other), place, given) : [`${place} is gone`];
      }),
      ...[ts.SignatureKind.Call, ts.SignatureKind.Construct].flatMap((kind) =>
        checker.getSignaturesOfType(old, kind).flatMap((signature) => {
          const others = checker.getSignaturesOfType(now, kind);
          return fewest(others.map((other) => compareSignatures(signature, other, kind, path, given))) ?? [];
        }),
      ),
    ];
  }

  function compareSignatures(old, now, kind, path, given) {
    const constructs = kind === ts.SignatureKind.Construct;
    const losses = old.parameters.flatMap((parameter, index) => {
      const place = `${path}(${parameter.name})`;
      const takesRest = now.parameters.some(isRest);
      if (!takesRest && (index >= now.parameters.length || isRest(parameter))) return [`${place} is gone`];
      const [before, after] = [old, now].map((signature) => signature.getTypeParameterAtPosition(index));
      if (constructs && !checker.isTypeAssignableTo(before, after)) return [`${place} accepts less`];
      return compare(before, after, place, !given);
    });
    if (given && required(now) > required(old)) losses.push(`${path}() needs more arguments`);
    if (!constructs) losses.push(...compare(old.getReturnType(), now.getReturnType(), `${path}()`, given));
    return losses;
  }

  return compare(released, current, '', direction === 'out');
}

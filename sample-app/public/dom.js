export const $ = (selector) => document.querySelector(selector);

/** Strings among the children become text nodes, never markup. */
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Leaves unchanged content alone, so that a refresh takes away neither focus nor a selection. */
export function show(selector, nodes) {
  const old = $(selector).children;
  const same = old.length === nodes.length && nodes.every((node, i) => node.isEqualNode(old[i]));
  if (!same) $(selector).replaceChildren(...nodes);
}

/** Likewise, and a screen reader hears a sentence only once. */
export function say(selector, text, tone) {
  const node = $(selector);
  if (node.textContent !== text) node.textContent = text;
  node.dataset.tone = tone ?? '';
}

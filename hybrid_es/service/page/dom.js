// Nothing here parses HTML, so no document or query can become markup. The page's policy forbids it too.

export const byId = (id) => document.getElementById(id);

/** A child that is a string becomes text. One that is false, null or undefined is left out. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child !== false && child != null));
  return node;
}

export const folded = (summary, value) =>
  element("details", {}, element("summary", {}, summary), element("pre", {}, JSON.stringify(value, null, 2)));

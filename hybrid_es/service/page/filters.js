// Filters and facets. A filter is a condition such as `year>=2020`, which the service reads.

import { element } from "./dom.js";
import { leaves } from "./hits.js";

const FACETS = 4;
const VALUES = 8;

/** The fields of these hits that look like categories: short values, some of them shared. */
export function likelyFacets(hits, index) {
  const values = new Map();
  for (const [path, value] of hits.flatMap((hit) => leaves(hit.document))) {
    if (!values.has(path)) values.set(path, []);
    values.get(path).push(value);
  }
  const taken = [index.id_field, ...index.text_fields];
  return [...values]
    .filter(([path]) => path && path.length <= 80 && !taken.includes(path) && !/^[{[]|[=!<>]/.test(path))
    .filter(([, all]) => all.every((value) => String(value).length <= 60) && new Set(all).size < all.length)
    .map(([path]) => path)
    .slice(0, FACETS);
}

/** The service drops the spaces round a value, and one pair of quotes. */
const condition = (field, value) => (/^[^\s"'=].*(?<!\s)$/s.test(value) ? `${field}=${value}` : `${field}="${value}"`);

export const chips = (conditions, toggle) =>
  conditions.map((text) =>
    element("li", {}, element("button", { ariaLabel: `Remove ${text}`, onclick: () => toggle(text) }, text)),
  );

export const facets = (counts, conditions, toggle) =>
  Object.entries(counts)
    .filter(([, values]) => values.length)
    .map(([field, values]) => {
      const buttons = values.slice(0, VALUES).map(({ value, count }) => {
        const text = condition(field, String(value));
        return element(
          "button",
          { value: text, ariaPressed: conditions.includes(text), onclick: () => toggle(text) },
          element("span", {}, String(value)),
          element("span", { className: "count" }, count),
        );
      });
      return element("section", { ariaLabel: field }, element("h3", {}, field), buttons);
    });

// Draws a result: its hits as a list, or the legs' lists side by side.

import { element, folded } from "./dom.js";

const ESCAPES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };
const unescaped = (text) => text.replace(/&(amp|lt|gt|quot|#x27);/g, (escape) => ESCAPES[escape]);
const clip = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);
const figure = (score) => Number(score).toPrecision(3);

/** A highlight is escaped text between <mark> tags, so every second piece is a marked term. */
const marked = (fragment) =>
  fragment.split(/<\/?mark>/).map((piece, at) => (at % 2 ? element("mark", {}, unescaped(piece)) : unescaped(piece)));

/** Each scalar of a document with its dotted path. */
export function leaves(value, path = "") {
  if (Array.isArray(value)) return value.flatMap((item) => leaves(item, path));
  if (value === null || typeof value !== "object") return value === null ? [] : [[path, value]];
  return Object.entries(value).flatMap(([name, inner]) => leaves(inner, path ? `${path}.${name}` : name));
}

/** The heading is the first text field, if that is short and is not the hit's only text. */
function parts(hit, index) {
  const values = leaves(hit.document);
  const textOf = (field) => values.flatMap(([path, value]) => (path === field ? [value] : [])).join(" ");
  const fields = index.text_fields.filter((field) => textOf(field).trim());
  const title = fields.length > 1 && textOf(fields[0]).length <= 200 ? fields.shift() : null;
  const fragments = fields.flatMap((field) => hit.highlights?.[field] ?? []).slice(0, 2);
  const plain = fields.includes(hit.passage?.field) ? hit.passage.text : fields.map(textOf).join(" ");
  return {
    heading: title && (hit.highlights?.[title] ? marked(hit.highlights[title][0]) : textOf(title)),
    snippet: fragments.length ? marked(fragments.join(" … ")) : clip(plain, 280),
  };
}

function badge(leg, found) {
  if (!found) return element("span", { className: "badge absent", title: `${leg} did not find it` }, `${leg} –`);
  return element("span", { className: `badge ${leg}`, title: `score ${figure(found.score)}` }, `${leg} #${found.rank}`);
}

const badges = (hit, legs) => legs.map((leg) => badge(leg, hit.legs[leg]));
const nothing = () => element("p", { className: "hint" }, "No hits.");

export function list(result, index, legs, offset) {
  const items = result.hits.map((hit) => {
    const { heading, snippet } = parts(hit, index);
    return element(
      "li",
      { className: "card hit" },
      element("h3", {}, heading ?? hit.id),
      element("p", { className: "snippet" }, snippet),
      element(
        "div",
        { className: "facts" },
        badges(hit, legs),
        hit.rerank_score != null && element("span", { className: "badge" }, `rerank ${figure(hit.rerank_score)}`),
        hit.raised && element("span", { className: "badge" }, `raised: ${hit.raised}`),
        element("span", {}, `score ${figure(hit.score)}`),
        element("code", { className: "id" }, hit.id),
        folded("Document", hit.document),
      ),
    );
  });
  return items.length ? element("ol", { start: offset + 1 }, items) : nothing();
}

/** `results` pairs each column's name with its result. Pointing at a document, or tabbing to it, finds it in each. */
export function sideBySide(results, index, legs, offset) {
  const rows = [];
  const point = (id) => rows.forEach(([row, own]) => row.classList.toggle("same", own === id));
  const columns = results.map(([name, result]) => {
    const items = result.hits.map((hit) => {
      const { heading, snippet } = parts(hit, index);
      const [enter, leave] = [() => point(hit.id), () => point(null)];
      const row = element(
        "li",
        { className: "card", tabIndex: 0, onmouseenter: enter, onfocus: enter, onmouseleave: leave, onblur: leave },
        element("p", { className: "brief" }, heading ?? snippet),
        element(
          "div",
          { className: "facts" },
          legs.includes(name) ? element("span", {}, `score ${figure(hit.score)}`) : badges(hit, legs),
          element("code", { className: "id" }, hit.id),
        ),
      );
      rows.push([row, hit.id]);
      return row;
    });
    const body = items.length ? element("ol", { start: offset + 1 }, items) : nothing();
    return element("section", { ariaLabel: name }, element("h2", { className: `badge ${name}` }, name), body);
  });
  return element("div", { className: "columns" }, columns);
}

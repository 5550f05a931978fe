// The controls for the legs and the fusion, and the search options that they stand for.

import { byId, element } from "./dom.js";

const RERANK = 20;
const form = byId("ranking");
const control = (name) => form.elements[name];

/** Shows the controls of the chosen method, and each slider's value. */
export function showRanking() {
  for (const part of form.querySelectorAll("[data-for]")) {
    part.hidden = !part.dataset.for.split(" ").includes(control("method").value);
  }
  for (const output of form.querySelectorAll("output")) output.value = output.previousElementSibling.value;
}

export function offerLegs(legs) {
  const weight = (leg) => element("input", { type: "range", name: `${leg}-weight`, max: 2, step: 0.1, value: 1 });
  const box = (leg) => element("input", { type: "checkbox", name: leg, checked: true });
  byId("weights").replaceChildren(
    ...legs.map((leg) => element("label", { className: "slider" }, leg, weight(leg), element("output"))),
  );
  byId("legs").replaceChildren(
    ...legs.map((leg) => element("label", {}, box(leg), element("span", { className: `badge ${leg}` }, leg))),
  );
  showRanking();
}

export function rankingOptions(index) {
  const legs = index.legs.filter((leg) => control(leg).checked);
  const method = control("method").value;
  const options = { legs, ...(control("rerank").checked && { rerank: RERANK }) };
  if (method === "saved") return options;
  if (method === "best") return { ...options, fusion: method };
  const fusion = {
    method,
    ...(method === "rrf" ? { k: control("k").valueAsNumber } : { norm: control("norm").value }),
    weights: Object.fromEntries(index.legs.map((leg) => [leg, control(`${leg}-weight`).valueAsNumber])),
    identifiers: control("identifiers").checked,
    ...(control("feedback").checked && { feedback: {} }),
    ...(control("smoothing").checked && { smoothing: {} }),
  };
  return { ...options, fusion };
}

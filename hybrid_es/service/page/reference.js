// The API reference, drawn from the service's own OpenAPI description.

import { byId, element, folded } from "./dom.js";

const api = await (await fetch("openapi.json")).json();
const nameOf = (schema) => schema.$ref?.split("/").pop();
const bodyOf = (part) => api.components.schemas[nameOf(part?.content?.["application/json"]?.schema ?? {})];

function typeOf(schema) {
  if (schema.anyOf) return schema.anyOf.filter(({ type }) => type !== "null").map(typeOf).join(" or ");
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(", ");
  if (schema.type === "array") return `[${typeOf(schema.items)}]`;
  const most = schema.maximum ? ` up to ${schema.maximum}` : "";
  return nameOf(schema) ?? `${schema.type ?? "any"}${most}`;
}

function table(caption, schema) {
  const required = (name) => schema.required?.includes(name) ?? false;
  const fields = Object.entries(schema.properties).sort(([one], [other]) => required(other) - required(one));
  const rows = fields.map(([name, field]) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, element("code", {}, name)),
      element("td", {}, typeOf(field), required(name) && ", required"),
      element("td", {}, field.description),
    ),
  );
  return element("table", {}, element("caption", {}, caption), rows);
}

function route(path, method, { description, requestBody, responses }) {
  const [asked, answered] = [bodyOf(requestBody), bodyOf(responses[200])];
  return element(
    "section",
    { className: "card" },
    element("h3", {}, element("span", { className: "badge dense" }, method.toUpperCase()), ` ${path}`),
    element("p", {}, description),
    asked && table("Request", asked),
    asked?.examples && folded("Example", asked.examples[0]),
    answered && table("Reply", answered),
  );
}

byId("reference").append(
  ...Object.entries(api.paths).flatMap(([path, methods]) => Object.entries(methods).map((one) => route(path, ...one))),
  element("section", { className: "card" }, ["Hit", "Passage"].map((name) => table(name, api.components.schemas[name]))),
);

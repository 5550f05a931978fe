// The search page. The index, query, filters, view and page live in the address's fragment, which is never sent.

import { byId, element } from "./dom.js";
import { chips, facets, likelyFacets } from "./filters.js";
import { list, sideBySide } from "./hits.js";
import { offerLegs, rankingOptions, showRanking } from "./ranking.js";

const SIZE = 10;
const DEPTH = 100; // of every recipe but a saved one
const KEY = "hybrid-es key";

let indexes = [];
let index = null;
let foundFacets = [];
let running = new AbortController();

async function call(path, body, signal) {
  const key = sessionStorage.getItem(KEY);
  const headers = key ? { authorization: `Bearer ${key}` } : {};
  const reply = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
  if (reply.ok) return reply.json();
  if (reply.status === 401) {
    askForKey();
    throw new Error(key ? "The service refused that key." : "");
  }
  throw new Error((await reply.json().catch(() => ({}))).error ?? `The service answered ${reply.status}.`);
}

function askForKey() {
  sessionStorage.removeItem(KEY);
  byId("work").hidden = byId("forget").hidden = true;
  byId("unlock").hidden = false;
  byId("key").focus();
}

function report(message) {
  Object.assign(byId("error"), { textContent: message, hidden: !message });
}

function place() {
  const given = new URLSearchParams(location.hash.slice(1));
  return {
    index: given.get("index") ?? "",
    query: given.get("query") ?? "",
    where: given.getAll("where"),
    view: given.get("view") === "legs" ? "legs" : "list",
    offset: Number(given.get("offset")) || 0,
  };
}

/** Any change but a turn of the page goes back to the first page. */
function go(changes) {
  const entries = Object.entries({ ...place(), index: index?.name, offset: 0, ...changes });
  const pairs = entries.flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const hash = `#${new URLSearchParams(pairs.filter(([, value]) => value))}`;
  if (hash !== location.hash) history.pushState(null, "", hash);
  update();
}

function toggle(condition) {
  const { where } = place();
  go({ where: where.includes(condition) ? where.filter((other) => other !== condition) : [...where, condition] });
}

function showPlace({ index: name, query, where, view }) {
  const chosen = indexes.find((served) => served.name === name) ?? indexes[0];
  if (chosen !== index) {
    [index, foundFacets, byId("fields").value] = [chosen, [], ""];
    offerLegs(index.legs);
  }
  byId("index").value = index.name;
  byId("query").value = query;
  byId("views").querySelector(`[value=${view}]`).checked = true;
  byId("conditions").replaceChildren(...chips(where, toggle));
}

function clear(...instead) {
  for (const id of ["summary", "degraded", "facets"]) byId(id).replaceChildren();
  byId("results").replaceChildren(...instead);
  byId("pages").hidden = true;
}

function showResult(result, drawn, { where, offset }, depth) {
  const focused = document.activeElement.closest("#facets button")?.value;
  const count = result.hits.length;
  const warning = ([stage, why]) => element("p", { className: "warning" }, `Degraded, ${stage}: ${why}`);
  byId("results").replaceChildren(drawn);
  byId("degraded").replaceChildren(...Object.entries(result.degraded).map(warning));
  byId("facets").replaceChildren(...facets(result.facets, where, toggle));
  [...byId("facets").querySelectorAll("button")].find((button) => button.value === focused)?.focus();
  const range = count ? `Hits ${offset + 1} to ${offset + count}` : "No hits";
  byId("summary").textContent = `${range}, in ${result.timings.total.toFixed(1)} ms`;
  byId("previous").disabled = !offset;
  byId("next").disabled = count < SIZE || offset + 2 * SIZE > depth;
  byId("pages").hidden = byId("previous").disabled && byId("next").disabled;
}

async function search(at, signal) {
  const path = `indexes/${encodeURIComponent(index.name)}/search`;
  const ask = (body) => call(path, body, signal);
  const shared = { query: at.query, where: at.where, size: SIZE, offset: at.offset, highlight: true };
  const typed = byId("fields").value.split(",").map((field) => field.trim()).filter(Boolean);
  const body = { ...shared, ...rankingOptions(index), facets: typed.length ? typed : foundFacets };
  let result = await ask(body);
  if (!body.facets.length && (body.facets = foundFacets = likelyFacets(result.hits, index)).length) {
    result = await ask(body);
  }
  byId("request").textContent = `POST /${path}\n${JSON.stringify(body, null, 1)}`;
  let drawn = list(result, index, body.legs, at.offset);
  if (at.view === "legs") {
    const alone = await Promise.all(body.legs.map(async (leg) => [leg, await ask({ ...shared, legs: [leg] })]));
    drawn = sideBySide([...alone, ["fused", result]], index, body.legs, at.offset);
  }
  showResult(result, drawn, at, body.fusion ? DEPTH : index.recipe.depth);
}

/** Only the latest call draws anything. */
async function update() {
  if (!indexes.length) return;
  running.abort();
  const { signal } = (running = new AbortController());
  const at = place();
  showPlace(at);
  report("");
  byId("main").ariaBusy = true;
  try {
    if (at.query.trim()) await search(at, signal);
    else clear(element("p", { className: "hint" }, "Type a query. The / key returns to the search box."));
  } catch (error) {
    if (signal.aborted) return;
    clear();
    report(error.message);
  }
  byId("main").ariaBusy = false;
}

async function start() {
  try {
    ({ indexes } = await call("indexes"));
  } catch (error) {
    return report(error.message);
  }
  if (!indexes.length) {
    askForKey();
    return report("That key may use none of the indices that are served.");
  }
  byId("index").replaceChildren(...indexes.map(({ name }) => element("option", {}, name)));
  byId("unlock").hidden = true;
  byId("work").hidden = false;
  byId("forget").hidden = !sessionStorage.getItem(KEY);
  byId("query").focus();
  const query = byId("query").value; // typed while the page was loading
  return query ? go({ query }) : update();
}

const onSubmit = (id, act) =>
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act();
  });

function take(id) {
  const value = byId(id).value.trim();
  byId(id).value = "";
  return value;
}

onSubmit("ask", () => go({ query: byId("query").value }));
onSubmit("narrow", () => go({ where: [...new Set([...place().where, take("condition")])] }));
onSubmit("unlock", () => {
  sessionStorage.setItem(KEY, take("key"));
  start();
});
byId("forget").onclick = () => {
  sessionStorage.removeItem(KEY);
  location.replace("./");
};
byId("index").onchange = () => go({ index: byId("index").value, query: byId("query").value, where: [] });
byId("views").onchange = (event) => go({ view: event.target.value, query: byId("query").value });
byId("fields").onchange = byId("ranking").onchange = () => go({ query: byId("query").value });
byId("ranking").oninput = showRanking;
byId("previous").onclick = () => go({ offset: Math.max(place().offset - SIZE, 0) });
byId("next").onclick = () => go({ offset: place().offset + SIZE });
addEventListener("popstate", update);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("#query, #condition, #fields, #key")) return;
  event.preventDefault();
  byId("query").focus();
  byId("query").select();
});
start();

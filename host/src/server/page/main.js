// Polls the host and redraws. URLs are relative, so the page also works behind a proxy's prefix.

import { fill } from "./dom.js";
import { printable } from "./format.js";
import { graph } from "./graph.js";
import {
  costs,
  detail,
  errors,
  findings,
  host,
  members,
  queues,
  totals,
  webhooks,
} from "./panels.js";

const REFRESH_MS = 2000;
const TIMEOUT_MS = 10_000;
const PANELS = { host, totals, findings, graph, detail, queues, webhooks, costs, errors, members };

/** @type {View} */
const view = { filter: "", selected: "", expanded: new Set() };
/** @type {{status: Status, time: Date} | null} */
let latest = null;

/**
 * @template T
 * @param {string} name
 * @returns {Promise<T>}
 */
async function get(name) {
  const answer = await fetch(`v1/${name}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!answer.ok) throw new Error(`status ${answer.status}`);
  return JSON.parse(await answer.text(), (_, value) =>
    typeof value === "string" ? printable(value) : value,
  );
}

/**
 * @template T
 * @param {string} name
 * @returns {Promise<T[]>}
 */
async function list(name) {
  /** @type {{items: T[]}} */
  const { items } = await get(name);
  return items;
}

/** @returns {Promise<Status>} */
async function load() {
  return {
    host: await get("host"),
    plugins: await list("plugins"),
    informers: await list("informers"),
    members: await list("members"),
    findings: await list("findings"),
  };
}

/** @returns {void} */
function draw() {
  if (!latest) return;
  for (const [id, panel] of Object.entries(PANELS)) fill(id, panel(latest.status, view));
  document.title = latest.status.host.ready ? "Berth" : "Berth: not ready";
}

/** @returns {Promise<void>} */
async function refresh() {
  let notice = "";
  try {
    latest = { status: await load(), time: new Date() };
  } catch (error) {
    const since = latest ? ` This is how it was at ${latest.time.toLocaleTimeString()}.` : "";
    notice = `The host does not answer (${error instanceof Error ? error.message : error}).${since}`;
  }
  fill("offline", [notice]);
  document.body.classList.toggle("offline", notice !== "");
  draw();
}

/** @returns {Promise<void>} */
async function poll() {
  try {
    if (!document.hidden || !latest) await refresh();
  } finally {
    setTimeout(poll, REFRESH_MS);
  }
}

document.addEventListener("click", ({ target }) => {
  const { select, expand } = (target instanceof Element && target.closest("button")?.dataset) || {};
  if (select) view.selected = view.selected === select ? "" : select;
  if (expand && !view.expanded.delete(expand)) view.expanded.add(expand);
  draw();
  if (select) document.getElementById("graph")?.scrollIntoView({ block: "nearest" });
});

document.addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement)) return;
  view.filter = target.value.trim().toLowerCase();
  view.selected = "";
  draw();
});

await poll();

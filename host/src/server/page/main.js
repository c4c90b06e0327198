// Follows the address, polls the host, and redraws.

import { address, identity, NOTHING, parse } from "./address.js";
import { load, lookUp } from "./api.js";
import { detail, subject } from "./details.js";
import { span } from "./dom.js";
import { graph } from "./graph.js";
import { failing, found } from "./keys.js";
import { costs, errors, members, objects, queues, webhooks } from "./panels.js";
import { fill } from "./patch.js";
import { findings, host, title, totals } from "./summary.js";

const REFRESH_MS = 2000;
/** A hidden tab still shows its title. */
const HIDDEN_REFRESH_MS = 15_000;
const TYPING_MS = 200;
/** By the id of the element that each fills. */
const PANELS = {
  host,
  totals,
  findings,
  failing,
  found,
  graph,
  members,
  objects,
  webhooks,
  queues,
  costs,
  errors,
  subject,
  detail,
};

const input = /** @type {HTMLInputElement} */ (document.getElementById("filter"));
const dialog = /** @type {HTMLDialogElement} */ (document.querySelector("dialog"));

let view = parse(location.hash);
/** @type {{status: Status, time: Date} | null} */
let latest = null;
/** Why the last refresh failed. */
let failure = "";
/** @type {Element | null} The link that opened the details, and gets the focus back. */
let opener = null;
/** All that is typed in one go is one step of the history. */
let isTyping = false;
let round = new AbortController();
let timer = 0;

/** @returns {void} */
function draw() {
  if (latest) {
    const held = new Set();
    for (const start of [document.activeElement, opener]) {
      for (let at = start; at; at = at.parentElement) held.add(at.getAttribute("data-id"));
    }
    for (const [id, panel] of Object.entries(PANELS)) {
      fill(
        id,
        id === "host" && failure
          ? [span("pill bad", "No answer")]
          : panel(latest.status, { ...view, held }),
      );
    }
  }
  const since = latest ? ` This is how it was at ${latest.time.toLocaleTimeString()}.` : "";
  for (const id of ["offline", "outdated"]) {
    fill(id, [failure && `The host does not answer (${failure}).${since}`]);
  }
  document.body.classList.toggle("offline", failure !== "");
  const state = failure ? "No answer" : latest && title(latest.status);
  document.title = state ? `${state} · Berth` : "Berth";
}

/** @returns {Promise<void>} */
async function refresh() {
  const { signal } = round;
  const key = view.filter.trim();
  try {
    const loaded = await load(view, signal);
    const status = { ...loaded, lookup: latest?.status.lookup ?? { key: "", knownTo: [] } };
    [latest, failure] = [{ status, time: new Date() }, ""];
    if (status.lookup.key !== key) {
      draw();
      status.lookup = await lookUp(status.plugins, key, signal);
    }
  } catch (error) {
    if (!signal.aborted) failure = error instanceof Error ? error.message : String(error);
  }
  if (signal.aborted) return;
  schedule(document.hidden ? HIDDEN_REFRESH_MS : REFRESH_MS);
  draw();
}

/**
 * Drops any refresh that is due or under way, for one after `delay`.
 * @param {number} delay
 * @returns {void}
 */
function schedule(delay) {
  round.abort();
  round = new AbortController();
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

/**
 * Opens or closes the details, and takes the focus along.
 * @param {string} before What they were about.
 * @returns {void}
 */
function showDetails(before) {
  const now = identity(view);
  if (now && !(dialog.open && now === before)) {
    if (!dialog.open) dialog.showModal();
    dialog.scrollTop = 0;
    document.getElementById("close")?.focus();
  } else if (!now && before) {
    dialog.close();
    const same = document.querySelector(`main a[data-id="${CSS.escape(before)}"]`);
    const target = opener?.isConnected ? opener : (same ?? document.querySelector("main"));
    if (target instanceof HTMLElement) target.focus({ preventScroll: target.tagName === "MAIN" });
    opener = null;
  }
}

/**
 * Shows what the address says.
 * @param {number} delay Until the host is asked.
 * @returns {void}
 */
function follow(delay) {
  const before = identity(view);
  view = parse(location.hash);
  if (input.value !== view.filter) input.value = view.filter;
  draw();
  showDetails(before);
  schedule(delay);
}

/**
 * @param {string} fragment
 * @param {boolean} isTyped
 * @returns {void}
 */
function go(fragment, isTyped) {
  if (fragment === address(view)) return;
  const url = fragment === "#" ? location.pathname + location.search : fragment;
  history[isTyped && isTyping ? "replaceState" : "pushState"](null, "", url);
  isTyping = isTyped;
  follow(isTyped ? TYPING_MS : 0);
}

/** @returns {void} */
function closeDetails() {
  go(address({ ...view, ...NOTHING }), false);
}

// The browser would take the focus and the scroll position to the top for such a link.
document.addEventListener("click", (event) => {
  const { target, ctrlKey, metaKey, shiftKey, altKey } = event;
  const link = target instanceof Element ? target.closest("a[href^='#']") : null;
  if (!link || ctrlKey || metaKey || shiftKey || altKey) return;
  event.preventDefault();
  if (!dialog.open && identity(parse(link.getAttribute("href") ?? ""))) opener = link;
  go(link.getAttribute("href") ?? "#", false);
});

document.getElementById("close")?.addEventListener("click", closeDetails);
// By Escape. The event comes late, and other details may be open by then.
dialog.addEventListener("close", () => dialog.open || closeDetails());
dialog.addEventListener("pointerdown", ({ clientX }) => {
  if (clientX < dialog.getBoundingClientRect().left) closeDetails();
});

input.addEventListener("input", () =>
  go(address({ ...view, filter: input.value, page: "" }), true),
);
input.addEventListener("blur", () => {
  isTyping = false;
});
document.addEventListener("keydown", (event) => {
  const { key, target, ctrlKey, metaKey } = event;
  if (key !== "/" || target === input || dialog.open || ctrlKey || metaKey) return;
  event.preventDefault();
  input.select();
  input.focus();
});

window.addEventListener("popstate", () => {
  isTyping = false;
  follow(0);
});
document.addEventListener("visibilitychange", () => document.hidden || schedule(0));

follow(0);

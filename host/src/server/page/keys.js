// Keys: those that fail now, those that the filter finds, and the last calls of one.

import { action, element, facts, link, paragraph, series, span, table, time } from "./dom.js";
import { needle } from "./filter.js";
import { duration, joined, number, shellWord, sum, withUrl } from "./format.js";
import { isStandby } from "./tones.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @param {FailingKey[]} keys
 * @param {View} view
 * @returns {Child}
 */
export function failingTable(keys, view) {
  const rows = keys.map(({ plugin, controller, key, failures, terminal, lastError }) => ({
    id: `${plugin}/${controller}/${key}`,
    cells: [
      link({ plugin, key: key || controller }, view, key || controller),
      `${plugin}/${controller}`,
      span("state bad", terminal ? "terminal" : `${number(failures)} in a row`),
      paragraph("message", lastError),
    ],
  }));
  return table(["Key", "Controller", "Failures", "*Error"], rows);
}

/** @type {Panel} */
export function failing({ failing: { items, continue: next }, plugins }, view) {
  if (items.length === 0 && !view.page) return [];
  const total = sum(plugins, (it) => it.failingKeys);
  const isPart = Boolean(next || view.page || needle(view));
  return [
    element("h2", {}, "Keys failing now"),
    failingTable(items, view),
    isPart &&
      element(
        "p",
        { class: "series" },
        span("faint", `${number(items.length)} of ${number(Math.max(total, items.length))}`),
        view.page && action("first", { ...view, page: "" }, "First page"),
        next && action("next", { ...view, page: next }, "Next page"),
      ),
  ];
}

/** @type {Panel} */
export function found({ lookup: { key, knownTo }, failing: { items } }, view) {
  const isListed = (/** @type {string} */ plugin) =>
    items.some((it) => it.plugin === plugin && (it.key || it.controller) === key);
  const plugins = key === view.filter.trim() ? knownTo.filter((it) => !isListed(it)) : [];
  if (plugins.length === 0) return [];
  const links = plugins.map((plugin) => link({ plugin, key }, view, plugin));
  return [
    element("h2", {}, `The key ${key}`),
    element("p", {}, span("faint", "Its last calls in "), series(links)),
  ];
}

/**
 * @param {KeyReport} report
 * @returns {string}
 */
function nextCall({ state, reason, nextInSeconds, failures }) {
  const wait = nextInSeconds !== null && `in ${duration(nextInSeconds)}`;
  if (state === "running") return "running now";
  if (state === "queued") return reason ? "when the gate opens" : "when a worker is free";
  if (state === "parked") return "when the caches show its own writes";
  if (state === "delayed" && wait) return failures > 0 ? `a retry ${wait}` : wait;
  return wait ? `on a change, or ${wait}` : "on a change";
}

/**
 * @param {Call} call
 * @returns {Element}
 */
function callItem(call) {
  const { started, seconds, cpuSeconds, causes, wokenBy, stepsOmitted, result, message } = call;
  const tone = { done: "good", requeue: "good", aborted: "warn", error: "bad", terminal: "bad" };
  const steps = call.steps.map((step, at) => ({
    id: String(at),
    cells: [
      step.call,
      element(
        "div",
        {},
        step.subject,
        ...(step.warnings ?? []).map((it) => paragraph("message", it)),
      ),
      span(step.failed ? "state bad" : "", step.outcome),
      duration(step.seconds),
    ],
  }));
  const cost = `after ${duration(seconds)}, with ${duration(cpuSeconds)} of CPU`;
  return element(
    "li",
    { class: tone[result], "data-id": started },
    element("p", {}, time(started), " ", span("state", result), " ", span("faint", cost)),
    paragraph("", span("faint", "Woken by "), joined(causes.join(", "), wokenBy)),
    paragraph("message", message),
    table(["Step", "Subject", "Outcome", "#Time"], steps),
    stepsOmitted > 0 && paragraph("faint", `and ${number(stepsOmitted)} more`),
  );
}

/**
 * @param {KeyReport} report
 * @param {Status} status
 * @param {View} view
 * @returns {Element}
 */
function story(report, status, view) {
  const { controller, reason, failures, slowed, lastError, calls } = report;
  const here = failures > 0 ? span("state bad", `${number(failures)} in a row`) : "none now";
  return element(
    "article",
    { "data-id": controller },
    facts({
      Plugin: link({ plugin: view.plugin }, view, view.plugin),
      Controller: controller,
      Failures: isStandby(status) ? "only the leader knows" : here,
      Error: lastError !== calls[0]?.message && paragraph("message", lastError),
      Gate: reason && span("state warn", `closed: ${reason}`),
      Slowed: slowed && span("state warn", "it keeps being woken after its writes"),
      "Next call": nextCall(report),
    }),
    element("h3", {}, "Last calls"),
    calls.length > 0
      ? element("ul", { class: "calls" }, ...calls.map(callItem))
      : paragraph("faint", "None yet, or none still remembered."),
  );
}

/**
 * The details of the view's key.
 * @type {Panel}
 */
export function lastCalls(status, view) {
  const { reports } = status.chosen;
  const { plugin, key } = view;
  if (reports.length === 0) {
    const name = link({ plugin }, view, plugin);
    const isRunning = status.plugins.some((it) => it.name === plugin && it.state === "active");
    const cause = isRunning
      ? "Its object may have been deleted."
      : "It is not active on this host.";
    return [paragraph("", name, ` knows no such key. ${cause}`)];
  }
  const words = key ? `${key.startsWith("-") ? "-- " : ""}${shellWord(key)}` : "";
  const command = `${withUrl("berth why")} ${shellWord(plugin)} ${words}`.trim();
  return [
    ...reports.map((report) => story(report, status, view)),
    paragraph("faint", "In a terminal: ", element("code", {}, command)),
  ];
}

// The sections around the picture. Each gives its content, or nothing if it has none.

import { bar, element, shorten, span, table } from "./dom.js";
import { bytes, duration, informerState, informerTone, number, scope, sum } from "./format.js";
import { kindId, worstFirst } from "./graph.js";

/** @typedef {(status: Status, view: View) => import("./dom.js").Child[]} Panel */

/**
 * @param {Status} status
 * @param {View} view
 * @returns {PluginStatus[]}
 */
function chosenPlugins({ plugins }, { selected, filter }) {
  return plugins.filter(({ name }) =>
    selected.startsWith("plugin/") ? selected === `plugin/${name}` : name.includes(filter),
  );
}

/** @type {Panel} */
export function host({ host: { version, ready, shuttingDown, leadership } }) {
  const state = ready ? span("pill good", "ready") : span("pill bad", "not ready");
  const role = leadership?.leader ? "leader" : `standby to ${leadership?.holder ?? "nobody"}`;
  return [
    shuttingDown ? span("pill warn", "shutting down") : state,
    leadership && span("pill idle", role),
    span("faint", version),
  ];
}

/** @type {Panel} */
export function totals({ plugins, informers }) {
  /** @type {(label: string, value: string, rest: string) => Element} */
  const tile = (label, value, rest) =>
    element(
      "div",
      { class: "tile" },
      span("faint", label),
      element("b", {}, value),
      span("faint", rest),
    );
  const running = plugins.filter(
    ({ state }) => !["loading", "waiting", "failed"].includes(state),
  ).length;
  const synced = informers.filter(({ state }) => state === "synced").length;
  const calls = sum(plugins, ({ reconciles }) => reconciles.success + reconciles.error);
  return [
    tile("Plugins ready", number(running), `of ${number(plugins.length)}`),
    tile("Informers synced", number(synced), `of ${number(informers.length)}`),
    tile(
      "Objects",
      number(sum(informers, (it) => it.objects)),
      bytes(sum(informers, (it) => it.bytes)),
    ),
    tile(
      "Keys queued",
      number(sum(plugins, (it) => it.queued)),
      `${number(sum(plugins, (it) => it.failingKeys))} failing`,
    ),
    tile(
      "Reconciles",
      number(calls),
      `${number(sum(plugins, (it) => it.reconciles.error))} failed`,
    ),
  ];
}

/** @type {Panel} */
export function findings(status, view) {
  if (status.findings.length === 0) return [];
  const [shown, more] = shorten(status.findings, 4, "findings", view);
  const items = shown.map(({ severity, subject, reason, message, remedy }) => {
    const parts = remedy.split("`").map((part, at) => (at % 2 ? element("code", {}, part) : part));
    return element(
      "li",
      { class: severity === "error" ? "bad" : "warn" },
      element("p", {}, element("b", {}, subject), " ", span("state", reason)),
      message && element("p", { class: "message" }, message),
      element("p", { class: "faint" }, ...parts),
    );
  });
  return [element("h2", {}, "Needs attention"), element("ul", {}, ...items), more];
}

/**
 * @param {PluginStatus} plugin
 * @returns {Element}
 */
function facts({ message, digest, version, candidate, syncSeconds, namespaces, usage }) {
  const rows = Object.entries({
    Message: message,
    Module: digest,
    Version: version,
    Update: candidate && (candidate.error ?? candidate.reason ?? "loading"),
    "Ready after": syncSeconds === null ? null : duration(syncSeconds),
    Namespaces: namespaces && (namespaces.join(", ") || "none match"),
    "Peak memory": bytes(usage.peakMemoryBytes),
    Writes: number(usage.writes),
  }).flatMap(([name, value]) => (value ? [element("dt", {}, name), element("dd", {}, value)] : []));
  return element("dl", {}, ...rows);
}

/** @type {Panel} */
export function detail(status, view) {
  if (!view.selected) return [];
  const plugin = status.plugins.find(({ name }) => view.selected === `plugin/${name}`);
  const all = plugin?.informers ?? status.informers.filter((it) => kindId(it) === view.selected);
  const [shown, more] = shorten(worstFirst(all), 15, "detail", view);
  const rows = shown.map((informer) => [
    element("div", {}, informer.check, element("p", { class: "message" }, informer.message)),
    scope(informer),
    span(`state ${informerTone(informer)}`, informerState(informer)),
    number(informer.objects),
    bytes(informer.bytes),
    informer.syncSeconds === null ? "" : duration(informer.syncSeconds),
  ]);
  return [
    element("h2", {}, view.selected.slice(view.selected.indexOf("/") + 1)),
    plugin ? facts(plugin) : null,
    rows.length > 0 &&
      table(["Informer", "Scope", "State", "#Objects", "#Size", "#Synced in"], rows),
    more,
  ];
}

/** @type {Panel} */
export function queues(status, view) {
  const all = chosenPlugins(status, view)
    .flatMap(({ name, controllers }) =>
      controllers.map((it) => ({ ...it, name: `${name}/${it.name}` })),
    )
    .sort((a, b) => b.queued + b.failingKeys - a.queued - a.failingKeys);
  if (all.length === 0) return [];
  const deepest = Math.max(10, ...all.map(({ queued }) => queued));
  const [shown, more] = shorten(all, 10, "queues", view);
  const rows = shown.map(({ name, reason, running, workers, queued, failingKeys }) => [
    element("div", {}, name, element("p", { class: "faint" }, reason)),
    `${running} of ${workers}`,
    span(failingKeys ? "state bad" : "", number(failingKeys)),
    number(queued),
    bar(queued, deepest, reason ? "warn" : "idle"),
  ]);
  const columns = ["Controller", "#Running", "#Failing", "#Queued", ""];
  return [element("h2", {}, "Queues"), table(columns, rows), more];
}

/** @type {Panel} */
export function webhooks(status, view) {
  const all = chosenPlugins(status, view)
    .flatMap(({ name, dryRun, webhooks }) =>
      webhooks.map((it) => ({ ...it, dryRun, name: `${name}/${it.name}` })),
    )
    .sort((a, b) => Number(!a.reason && !a.lastError) - Number(!b.reason && !b.lastError));
  if (all.length === 0) return [];
  const [shown, more] = shorten(all, 10, "webhooks", view);
  const rows = shown.map((it) => [
    it.name,
    it.type,
    it.resource,
    it.failurePolicy,
    it.reason ? span("state warn", it.reason) : span("state good", it.dryRun ? "dry run" : "ready"),
    number(it.allowed),
    number(it.denied),
    span(it.lastError ? "state bad" : "", number(it.failed)),
  ]);
  const columns = [
    "Webhook",
    "Type",
    "Resource",
    "Policy",
    "State",
    "#Allowed",
    "#Denied",
    "#Failed",
  ];
  return [element("h2", {}, "Webhooks"), table(columns, rows), more];
}

/** @type {Panel} */
export function costs(status, view) {
  const all = chosenPlugins(status, view).toSorted((a, b) => b.cacheBytes - a.cacheBytes);
  if (all.length === 0) return [];
  const [shown, more] = shorten(all, 10, "costs", view);
  const rows = shown.map(({ name, cacheBytes, informers, usage }) => [
    name,
    bytes(cacheBytes),
    number(informers.length),
    duration(usage.cpuSeconds),
    number(usage.requests),
  ]);
  const columns = ["Plugin", "#Cache", "#Watches", "#CPU", "#Requests"];
  return [element("h2", {}, "Costs"), table(columns, rows), more];
}

/** @type {Panel} */
export function errors(status, view) {
  const all = chosenPlugins(status, view)
    .flatMap(({ name, recentErrors }) =>
      recentErrors.map((it) => ({ ...it, name, at: new Date(it.time) })),
    )
    .sort((a, b) => b.at.getTime() - a.at.getTime());
  if (all.length === 0) return [];
  const [shown, more] = shorten(all, 8, "errors", view);
  const rows = shown.map(({ time, at, name, controller, key, message }) => [
    element("time", { datetime: time, title: time }, at.toLocaleTimeString()),
    name,
    element(
      "div",
      {},
      key,
      controller.startsWith("webhook ") && element("p", { class: "faint" }, controller),
    ),
    element("p", { class: "message" }, message),
  ]);
  return [
    element("h2", {}, "Recent errors"),
    table(["Time", "Plugin", "Key", "Error"], rows),
    more,
  ];
}

/** @type {Panel} */
export function members(status, view) {
  if (status.members.length === 0) return [];
  const all = status.members.toSorted((a, b) => Number(!a.reason) - Number(!b.reason));
  const [shown, more] = shorten(all, 24, "members", view);
  const cards = shown.map(({ name, reason, informers, synced }) => {
    const trouble = reason === "Syncing" ? "warn" : "bad";
    return element(
      "li",
      { class: `node ${reason ? trouble : "good"}`, title: name },
      span("name", name),
      span("state", reason ?? "ready"),
      span("note", `${synced} of ${informers} informers synced`),
    );
  });
  return [element("h2", {}, "Members"), element("ul", {}, ...cards), more];
}

// What opens over the page when a plugin, a key, a kind or a member is selected.

import { identity, NOTHING } from "./address.js";
import { action, element, facts, link, listing, paragraph, series, span } from "./dom.js";
import { bytes, duration, joined, kindId, number, scope } from "./format.js";
import { failingTable, lastCalls } from "./keys.js";
import { queueListing, webhookListing } from "./panels.js";
import { findingList } from "./summary.js";
import { ofInformer, ofMember, ofObject, ofPlugin, worstFirst } from "./tones.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @param {string} text
 * @returns {Element}
 */
function heading(text) {
  return element("h3", { "data-id": text }, text);
}

/**
 * @param {Verdict} verdict
 * @returns {Element}
 */
function stateOf({ tone, state }) {
  return span(`state ${tone}`, state);
}

/**
 * @param {Informer[]} informers
 * @param {View} view
 * @returns {Child[]}
 */
function informerListing(informers, view) {
  const judged = informers.map((informer) => ({ informer, ...ofInformer(informer) }));
  const rows = judged.sort(worstFirst).map(({ informer, ...verdict }) => {
    const { check, message, staleInSeconds } = informer;
    return {
      id: `${check} ${scope(informer)}`,
      cells: [
        element(
          "div",
          {},
          view.kind ? check : link({ kind: kindId(informer) }, view, check),
          paragraph("faint", scope(informer)),
          paragraph("message", message),
        ),
        element(
          "div",
          {},
          stateOf(verdict),
          staleInSeconds !== null && paragraph("faint", `stale in ${duration(staleInSeconds)}`),
        ),
        number(informer.objects),
        bytes(informer.bytes),
      ],
    };
  });
  const columns = ["*Informer", "State", "#Objects", "#Size"];
  return listing(heading("Informers"), columns, rows, "informers", view);
}

/**
 * @param {Informer[]} informers
 * @param {View} view
 * @returns {Child}
 */
function users(informers, view) {
  const names = [...new Set(informers.flatMap(({ subscribers }) => subscribers))].sort();
  return names.length > 0 && series(names.map((plugin) => link({ plugin }, view, plugin)));
}

/**
 * @param {PluginStatus} plugin
 * @param {Status} status
 * @returns {Element}
 */
function pluginFacts(plugin, status) {
  const { reason, candidate, syncSeconds, namespaces, reconciles, usage } = plugin;
  const object = status.objects.find(({ name, admitted }) => admitted && name === plugin.name);
  const notes = joined(reason, plugin.dryRun && "dry run", plugin.optional && "optional");
  return facts({
    State: element("div", {}, stateOf(ofPlugin(plugin, status)), " ", notes),
    Cause: plugin.state !== "failed" && paragraph("message", plugin.message),
    Update:
      candidate &&
      span("state warn", candidate.error ? "refused" : (candidate.reason ?? "loading")),
    "Plugin object":
      object &&
      element(
        "div",
        {},
        `${object.namespace}/${object.name} `,
        stateOf(ofObject(object, status)),
        paragraph("faint", object.message),
      ),
    Module: object?.module,
    Digest: plugin.digest,
    Version: plugin.version,
    "Ready after": syncSeconds !== null && duration(syncSeconds),
    Namespaces: namespaces && (namespaces.join(", ") || "none match"),
    Reconciles: `${number(reconciles.success)} succeeded, ${number(reconciles.error)} failed`,
    Memory: `${bytes(plugin.cacheBytes)} of cache, ${bytes(usage.peakMemoryBytes)} in its largest call`,
    CPU: duration(usage.cpuSeconds),
    Requests: `${number(usage.apiRequests)}, of which ${number(usage.writes)} wrote`,
  });
}

/** @type {Panel} */
function ofOnePlugin(status, view) {
  const plugin = status.plugins.find(({ name }) => name === view.plugin);
  if (!plugin) return [paragraph("", "This host has no such plugin.")];
  const isLoaded = status.chosen.id === identity(view);
  if (view.key !== null)
    return isLoaded ? lastCalls(status, view) : [paragraph("faint", "Loading…")];
  const keys = isLoaded ? status.chosen.failing : [];
  const touching = status.findings.filter(
    (it) => it.plugins.includes(plugin.name) && it.keys.length === 0,
  );
  const filtered = { ...view, ...NOTHING, filter: `plugin-${plugin.name}`, page: "" };
  return [
    pluginFacts(plugin, status),
    ...findingList(touching, "own", status, view),
    keys.length > 0 && heading("Keys failing now"),
    failingTable(keys, view),
    keys.length > 0 &&
      plugin.failingKeys > keys.length &&
      action("keys", filtered, `Show all ${number(plugin.failingKeys)}`),
    ...informerListing(plugin.informers, view),
    ...queueListing(heading("Queues"), [plugin], "controllers", view),
    ...webhookListing(heading("Webhooks"), [plugin], "hooks", view),
  ];
}

/** @type {Panel} */
function ofOneKind(status, view) {
  const informers = status.informers.filter((it) => kindId(it) === view.kind);
  if (informers.length === 0) return [paragraph("", "This host watches no such kind.")];
  const about = status.findings.filter((it) => informers.some(({ check }) => check === it.subject));
  return [
    ...findingList(about, "own", status, view),
    ...informerListing(informers, view),
    facts({ "Watched by": users(informers, view) }),
  ];
}

/** @type {Panel} */
function ofOneMember(status, view) {
  const member = status.members.find(({ name }) => name === view.member);
  if (!member) return [paragraph("", "This host has no such member.")];
  const informers = status.informers.filter((it) => it.member === member.name);
  const subjects = [`member ${member.name}`, ...informers.map(({ check }) => check)];
  const about = status.findings.filter(({ subject }) => subjects.includes(subject));
  return [
    facts({
      State: stateOf(ofMember(member, status)),
      "Watched by": users(informers, view) || "no plugin",
    }),
    ...findingList(about, "own", status, view),
    ...informerListing(informers, view),
  ];
}

/** @type {Panel} */
export function subject(_, { plugin, key, kind, member }) {
  if (plugin)
    return key === null
      ? [span("faint", "Plugin "), plugin]
      : [span("faint", "Key "), key || plugin];
  if (member && !kind) return [span("faint", "Member "), member];
  const name = kind.replace(/^members\//, "");
  return [span("faint", "Kind "), name, name !== kind && span("faint", " in members")];
}

/** @type {Panel} */
export function detail(status, view) {
  if (view.plugin) return ofOnePlugin(status, view);
  if (view.kind) return ofOneKind(status, view);
  return view.member ? ofOneMember(status, view) : [];
}

// The sections below the picture.

import { identity, NOTHING } from "./address.js";
import { bar, element, link, listing, paragraph, shorten, span, time } from "./dom.js";
import { isObject, matches, shownPlugins } from "./filter.js";
import { bytes, duration, number } from "./format.js";
import { node } from "./graph.js";
import { ofMember, ofObject, ofWebhook, worstFirst } from "./tones.js";

/** @typedef {import("./dom.js").Child} Child */

/** @type {Panel} */
export function members(status, view) {
  const watched = shownPlugins(status, view).flatMap(({ informers }) => informers);
  const isNamed = status.members.some(({ name }) => matches(view, `member ${name}`));
  const all = status.members
    .filter(({ name }) =>
      isNamed ? matches(view, `member ${name}`) : watched.some(({ member }) => member === name),
    )
    .map((member) => ({
      id: identity({ ...NOTHING, member: member.name }),
      name: member.name,
      note: member.informers
        ? `${member.synced} of ${member.informers} informers synced`
        : "no plugin watches it",
      ...ofMember(member, status),
    }));
  if (all.length === 0) return [];
  const [shown, more] = shorten(all.sort(worstFirst), 24, "members", view);
  const cards = shown.map((it) => node({ member: it.name }, it, view));
  return [element("h2", {}, "Members"), element("div", { class: "cards" }, ...cards), more];
}

/** @type {Panel} */
export function objects(status, view) {
  const names = new Set(shownPlugins(status, view).map(({ name }) => name));
  const rows = status.objects
    .filter((it) => isObject(it, view) || (it.admitted && names.has(it.name)))
    .map((it) => ({ ...it, id: `${it.namespace}/${it.name}`, ...ofObject(it, status) }))
    .sort(worstFirst)
    .map(({ id, name, admitted, tone, state, generation, module, ready, message }) => ({
      id,
      cells: [
        admitted ? link({ plugin: name }, view, id) : id,
        span(`state ${tone}`, state),
        number(generation),
        element("div", {}, module, !ready && paragraph("message", message)),
      ],
    }));
  const columns = ["Object", "State", "#Generation", "*Module"];
  return listing(element("h2", {}, "Plugin objects"), columns, rows, "objects", view);
}

/**
 * @param {Element} heading
 * @param {PluginStatus[]} plugins
 * @param {string} list
 * @param {View} view
 * @returns {Child[]}
 */
export function webhookListing(heading, plugins, list, view) {
  const rows = plugins
    .flatMap((plugin) =>
      plugin.webhooks.map((it) => ({ ...it, plugin: plugin.name, ...ofWebhook(it, plugin) })),
    )
    .sort(worstFirst)
    .map((it) => ({
      id: it.check,
      cells: [
        link({ plugin: it.plugin }, view, `${it.plugin}/${it.name}`),
        span(`state ${it.tone}`, it.state),
        `${it.type}, ${it.resource}`,
        it.failurePolicy,
        number(it.allowed),
        number(it.denied),
        span(it.lastError ? "state bad" : "", number(it.failed)),
      ],
    }));
  const columns = ["Webhook", "State", "Type", "On failure", "#Allowed", "#Denied", "#Failed"];
  return listing(heading, columns, rows, list, view);
}

/** @type {Panel} */
export function webhooks(status, view) {
  return webhookListing(
    element("h2", {}, "Webhooks"),
    shownPlugins(status, view),
    "webhooks",
    view,
  );
}

/**
 * @param {Element} heading
 * @param {PluginStatus[]} plugins
 * @param {string} list
 * @param {View} view
 * @returns {Child[]}
 */
export function queueListing(heading, plugins, list, view) {
  const all = plugins
    .flatMap(({ name, controllers }) => controllers.map((it) => ({ ...it, plugin: name })))
    .sort((a, b) => b.queued + b.failingKeys - a.queued - a.failingKeys);
  const deepest = all.reduce((most, { queued }) => Math.max(most, queued), 10);
  const rows = all.map(({ plugin, name, reason, running, workers, queued, failingKeys }) => ({
    id: `${plugin}/${name}`,
    cells: [
      element("div", {}, link({ plugin }, view, `${plugin}/${name}`), paragraph("faint", reason)),
      `${running} of ${workers}`,
      span(failingKeys ? "state bad" : "", number(failingKeys)),
      number(queued),
      bar(queued, deepest, reason ? "warn" : "idle"),
    ],
  }));
  return listing(
    heading,
    ["Controller", "#Busy workers", "#Failing", "#Queued", ""],
    rows,
    list,
    view,
  );
}

/** @type {Panel} */
export function queues(status, view) {
  return queueListing(element("h2", {}, "Queues"), shownPlugins(status, view), "queues", view);
}

/** @type {Panel} */
export function costs(status, view) {
  const rows = shownPlugins(status, view)
    .sort((a, b) => b.cacheBytes - a.cacheBytes)
    .map(({ name, cacheBytes, informers, usage }) => ({
      id: `costs/${name}`,
      cells: [
        link({ plugin: name }, view, name),
        bytes(cacheBytes),
        number(informers.length),
        bytes(usage.peakMemoryBytes),
        duration(usage.cpuSeconds),
        number(usage.apiRequests),
        number(usage.writes),
      ],
    }));
  const columns = ["Plugin", "#Cache", "#Watches", "#Largest call", "#CPU", "#Requests", "#Writes"];
  return listing(element("h2", {}, "Costs"), columns, rows, "costs", view);
}

/** @type {Panel} */
export function errors(status, view) {
  const all = shownPlugins(status, view)
    .flatMap(({ name, recentErrors }) =>
      recentErrors.map((it) => ({ ...it, plugin: name, id: `${name}/${it.controller}/${it.key}` })),
    )
    .filter(
      ({ id }) =>
        !status.failing.items.some((it) => id === `${it.plugin}/${it.controller}/${it.key}`),
    )
    .sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
  const rows = all.map(({ id, plugin, controller, key, message, ...it }) => ({
    id,
    cells: [
      controller.startsWith("webhook ")
        ? element("div", {}, key, paragraph("faint", controller))
        : link({ plugin, key: key || controller }, view, key || controller),
      plugin,
      time(it.time),
      paragraph("message", message),
    ],
  }));
  const heading = element("h2", {}, "Earlier errors ", span("faint", "which may be mended by now"));
  return listing(heading, ["Key", "Plugin", "Time", "*Error"], rows, "errors", view);
}

// The picture: plugins on the left, joined to the kinds that they watch on the right.

import { bar, element, shorten, span } from "./dom.js";
import { count, informerState, informerTone, number, pluginTone, sum, TONES } from "./format.js";

/** A node's height and the gap below it, in pixels, as in the style sheet. */
const ROW = 52;
const GAP = 8;
/** Nodes a column, until the reader asks for all. */
const SHOWN = 12;

/**
 * All informers of one kind in the host's cluster, or in all members together.
 * @typedef {object} Kind
 * @property {string} id
 * @property {string} name
 * @property {Informer[]} informers The worst first.
 * @property {Tone} tone
 * @property {Map<string, Tone>} users By plugin, the worst of the informers that it uses.
 */

/**
 * @param {Informer} informer
 * @returns {string}
 */
function kindName({ resource, apiVersion }) {
  return apiVersion.includes("/") ? `${resource}.${apiVersion.split("/")[0]}` : resource;
}

/**
 * @param {Informer} informer
 * @returns {string}
 */
export function kindId(informer) {
  return `${informer.member ? "members" : "cluster"}/${kindName(informer)}`;
}

/**
 * @param {Informer[]} informers
 * @returns {Informer[]}
 */
export function worstFirst(informers) {
  return informers.toSorted(
    (a, b) => TONES.indexOf(informerTone(a)) - TONES.indexOf(informerTone(b)),
  );
}

/**
 * @param {Informer[]} informers
 * @returns {Kind[]}
 */
function kindsOf(informers) {
  /** @type {Map<string, Kind>} */
  const kinds = new Map();
  for (const informer of worstFirst(informers)) {
    const [id, tone] = [kindId(informer), informerTone(informer)];
    /** @type {Kind} */
    const kind = kinds.get(id) ?? {
      id,
      name: kindName(informer),
      informers: [],
      tone,
      users: new Map(),
    };
    kinds.set(id, kind);
    kind.informers.push(informer);
    for (const name of informer.subscribers) {
      if (!kind.users.has(name)) kind.users.set(name, tone);
    }
  }
  return [...kinds.values()];
}

/**
 * What the selection or the filter names, with its neighbours.
 * @param {PluginStatus[]} plugins
 * @param {Kind[]} kinds
 * @param {View} view
 * @returns {[PluginStatus[], Kind[]]}
 */
function narrow(plugins, kinds, { selected, filter }) {
  const named = plugins
    .map(({ name }) => name)
    .filter((name) => (selected ? selected === `plugin/${name}` : name.includes(filter)));
  const chosen = kinds.filter(({ id, informers }) =>
    selected ? selected === id : informers.some(({ check }) => check.includes(filter)),
  );
  const neighbours = new Set(chosen.flatMap(({ users }) => [...users.keys()]));
  return [
    plugins.filter(({ name }) => neighbours.has(name) || named.includes(name)),
    kinds.filter((kind) => chosen.includes(kind) || named.some((name) => kind.users.has(name))),
  ];
}

/**
 * @param {{id: string, name: string, tone: Tone, state: string, note: string}} content
 * @param {Element | null} progress
 * @param {View} view
 * @returns {Element}
 */
function node({ id, name, tone, state, note }, progress, view) {
  const pressed = String(view.selected === id);
  return element(
    "button",
    {
      type: "button",
      class: `node ${tone}`,
      "data-select": id,
      "aria-pressed": pressed,
      title: `${name}: ${note}`,
    },
    span("name", name),
    span("state", state),
    span("note", note),
    progress,
  );
}

/**
 * @param {PluginStatus} plugin
 * @param {View} view
 * @returns {Element}
 */
function pluginNode(plugin, view) {
  const { name, state, reason, failingKeys, queued, reconciles } = plugin;
  const note = [
    failingKeys > 0 && `${count(failingKeys, "key")} failing`,
    reason ?? count(reconciles.success + reconciles.error, "reconcile"),
    queued > 0 && `${number(queued)} queued`,
    state !== "failed" && count(plugin.informers.length, "informer"),
    plugin.dryRun && "dry run",
    plugin.optional && "optional",
  ]
    .filter(Boolean)
    .join(" · ");
  return node({ id: `plugin/${name}`, name, tone: pluginTone(plugin), state, note }, null, view);
}

/**
 * @param {Kind} kind
 * @param {View} view
 * @returns {Element}
 */
function kindNode({ id, name, informers, tone }, view) {
  const [worst] = informers;
  const synced = informers.filter(({ state }) => state === "synced").length;
  const members = new Set(informers.flatMap(({ member }) => member ?? [])).size;
  const note = [
    members > 0 && `in ${count(members, "member")}`,
    informers.length > 1 && `${synced} of ${informers.length} synced`,
    informers.length === 1 && worst?.namespace && `in ${worst.namespace}`,
    count(
      sum(informers, ({ objects }) => objects),
      "object",
    ),
  ]
    .filter(Boolean)
    .join(" · ");
  const done = sum(informers, ({ state, listed, expected }) =>
    state === "synced" ? 1 : Math.min(1, (listed ?? 0) / (expected || Infinity)),
  );
  const progress = tone !== "good" && done > 0 ? bar(done, informers.length, tone) : null;
  return node({ id, name, tone, state: worst ? informerState(worst) : "", note }, progress, view);
}

/**
 * @param {PluginStatus[]} plugins
 * @param {Kind[]} kinds
 * @returns {Element}
 */
function edges(plugins, kinds) {
  const middle = (/** @type {number} */ row) => row * (ROW + GAP) + ROW / 2;
  const lines = kinds.flatMap(({ users }, right) =>
    plugins.flatMap(({ name }, left) => {
      const [tone, from, to] = [users.get(name), middle(left), middle(right)];
      return tone ? { tone, d: `M0 ${from}C50 ${from} 50 ${to} 100 ${to}` } : [];
    }),
  );
  // Trouble is drawn last, over the rest.
  lines.sort((a, b) => TONES.indexOf(b.tone) - TONES.indexOf(a.tone));
  const height = Math.max(plugins.length, kinds.length, 1) * (ROW + GAP) - GAP;
  return element(
    "svg",
    {
      class: "edges",
      height,
      viewBox: `0 0 100 ${height}`,
      preserveAspectRatio: "none",
      "aria-hidden": "true",
    },
    ...lines.map(({ tone, d }) => element("path", { class: tone, d })),
  );
}

/**
 * Trouble comes first in both columns. Otherwise a kind stands near the plugins that use it.
 * @param {Status} status
 * @param {View} view
 * @returns {import("./dom.js").Child[]}
 */
export function graph(status, view) {
  const title = element("h2", {}, "Plugins and the informers they wait on");
  const [allPlugins, allKinds] = narrow(status.plugins, kindsOf(status.informers), view);
  const reset =
    view.selected !== "" &&
    element(
      "button",
      { type: "button", class: "more", "data-select": view.selected },
      "Show everything",
    );
  if (allPlugins.length + allKinds.length === 0) {
    const why = status.plugins.length
      ? "Nothing matches."
      : "No plugins. Put NAME.wasm in a directory given to --plugins.";
    return [title, element("p", { class: "faint" }, why), reset];
  }

  const strained = new Set(
    allKinds.flatMap(({ users }) =>
      [...users].filter(([, tone]) => tone !== "good").map(([name]) => name),
    ),
  );
  const rank = (/** @type {PluginStatus} */ plugin) =>
    2 * TONES.indexOf(pluginTone(plugin)) - Number(strained.has(plugin.name));
  allPlugins.sort((a, b) => rank(a) - rank(b));
  const rows = new Map(allPlugins.map(({ name }, row) => [name, row]));
  const place = (/** @type {Kind} */ { users }) =>
    Math.min(allPlugins.length, ...[...users.keys()].flatMap((name) => rows.get(name) ?? []));
  allKinds.sort((a, b) => TONES.indexOf(a.tone) - TONES.indexOf(b.tone) || place(a) - place(b));
  const [plugins, morePlugins] = shorten(allPlugins, SHOWN, "plugins", view);
  const [kinds, moreKinds] = shorten(allKinds, SHOWN, "kinds", view);
  const picture = element(
    "div",
    { class: "picture" },
    element("div", { class: "column" }, ...plugins.map((it) => pluginNode(it, view)), morePlugins),
    edges(plugins, kinds),
    element("div", { class: "column" }, ...kinds.map((it) => kindNode(it, view)), moreKinds),
  );
  const hint =
    "A dashed line leads to an informer that is not synced. Select a box for its details.";
  return [title, picture, reset || element("p", { class: "faint" }, hint)];
}

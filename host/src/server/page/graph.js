// The picture: plugins on the left, joined to the kinds that they watch on the right.

import { identity, NOTHING, opening } from "./address.js";
import { bar, element, paragraph, shorten, span } from "./dom.js";
import { matches, named, shownPlugins } from "./filter.js";
import { count, duration, joined, kindId, kindName, number, sum } from "./format.js";
import { ofInformer, ofPlugin, worstFirst } from "./tones.js";

/** Nodes a column, until the reader asks for all. */
const SHOWN = 12;

/**
 * All informers of one kind in the host's cluster, or in all members together. Its verdict is that
 * of the worst.
 * @typedef {object} Group
 * @property {string} id
 * @property {string} kind
 * @property {string} name
 * @property {Informer[]} informers
 * @property {Map<string, Tone>} users By plugin, the worst of the informers that it uses.
 * @typedef {Group & Verdict} Kind
 */

/**
 * @param {Informer[]} informers
 * @returns {Kind[]}
 */
function kindsOf(informers) {
  /** @type {Map<string, Kind>} */
  const kinds = new Map();
  const judged = informers.map((informer) => ({ informer, ...ofInformer(informer) }));
  for (const { informer, tone, state } of judged.sort(worstFirst)) {
    const kind = kindId(informer);
    /** @type {Kind} */
    const group = kinds.get(kind) ?? {
      id: identity({ ...NOTHING, kind }),
      kind,
      name: kindName(informer),
      informers: [],
      users: new Map(),
      tone,
      state,
    };
    kinds.set(kind, group);
    group.informers.push(informer);
    for (const name of informer.subscribers) {
      if (!group.users.has(name)) group.users.set(name, tone);
    }
  }
  return [...kinds.values()];
}

/**
 * A box that opens details.
 * @param {Partial<Choice>} choice
 * @param {Verdict & {name: string, note: string, progress?: Element | false}} content
 * @param {View} view
 * @returns {Element}
 */
export function node(choice, { name, tone, state, note, progress }, view) {
  return element(
    "a",
    { ...opening(choice, view), class: `node ${tone}` },
    span("name", name),
    span("state", state),
    span("note", note),
    progress,
  );
}

/**
 * What is amiss with a plugin, or else what it has done.
 * @param {PluginStatus} plugin
 * @param {Status} status
 * @returns {string}
 */
function pluginNote(plugin, { findings }) {
  const { name, reason, candidate, failingKeys, queued, reconciles } = plugin;
  const trouble = joined(
    reason,
    candidate && (candidate.error ? "update refused" : "update under way"),
    failingKeys > 0 && `${count(failingKeys, "key")} failing`,
  );
  const finding = findings.find(({ plugins }) => plugins.includes(name));
  return joined(
    trouble ||
      (finding && `${finding.subject}: ${finding.reason}`) ||
      count(reconciles.success + reconciles.error, "reconcile"),
    queued > 0 && `${number(queued)} queued`,
    plugin.dryRun && "dry run",
    plugin.optional && "optional",
  );
}

/**
 * @param {Kind} kind
 * @param {View} view
 * @returns {Element}
 */
function kindNode({ kind, name, informers, tone, state }, view) {
  const well = informers.filter((it) => ofInformer(it).tone === "good").length;
  const members = new Set(informers.flatMap(({ member }) => member ?? [])).size;
  const staleIn = Math.min(...informers.flatMap((it) => it.staleInSeconds ?? []));
  const note = joined(
    Number.isFinite(staleIn) && `stale in ${duration(staleIn)}`,
    members > 0 && `in ${count(members, "member")}`,
    informers.length > 1 && `${well} of ${informers.length} up to date`,
    informers.length === 1 && informers[0]?.namespace && `in ${informers[0].namespace}`,
    count(
      sum(informers, ({ objects }) => objects),
      "object",
    ),
  );
  const done = sum(informers, ({ state, listed, expected }) =>
    state === "synced" ? 1 : Math.min(1, (listed ?? 0) / (expected || Infinity)),
  );
  const progress = done > 0 && done < informers.length && bar(done, informers.length, tone);
  return node({ kind }, { name, tone, state, note, progress }, view);
}

/**
 * The style sheet gives all rows one height, so a row is the unit here.
 * @param {{name: string}[]} plugins
 * @param {Kind[]} kinds
 * @returns {Element}
 */
function edges(plugins, kinds) {
  const lines = kinds.flatMap(({ users }, right) =>
    plugins.flatMap(({ name }, left) => {
      const [tone, from, to] = [users.get(name), left + 0.5, right + 0.5];
      return tone ? { tone, d: `M0 ${from}C1 ${from} 1 ${to} 2 ${to}` } : [];
    }),
  );
  // Trouble is drawn last, over the rest.
  lines.sort((a, b) => worstFirst(b, a));
  return element(
    "svg",
    {
      class: "edges",
      viewBox: `0 0 2 ${Math.max(plugins.length, kinds.length)}`,
      preserveAspectRatio: "none",
      "aria-hidden": "true",
    },
    ...lines.map(({ tone, d }) => element("path", { class: tone, d })),
  );
}

/**
 * What the filter names, with its neighbours. Trouble comes first in both columns. Otherwise a kind
 * stands near the plugins that use it.
 * @type {Panel}
 */
export function graph(status, view) {
  const title = element("h2", {}, "Plugins and the kinds that they watch");
  const names = [...named(status, view)];
  const allPlugins = shownPlugins(status, view)
    .map((plugin) => ({
      id: identity({ ...NOTHING, plugin: plugin.name }),
      name: plugin.name,
      note: pluginNote(plugin, status),
      ...ofPlugin(plugin, status),
    }))
    .sort(worstFirst);
  const allKinds = kindsOf(status.informers).filter(
    ({ informers, users }) =>
      informers.some(({ check }) => matches(view, check)) || names.some((it) => users.has(it)),
  );
  if (allPlugins.length + allKinds.length === 0) {
    const why = status.plugins.length
      ? "Nothing matches. A key that is not failing is found by its whole name, such as default/web."
      : "No plugins. Put NAME.wasm in a directory given to --plugins.";
    return [title, paragraph("faint", why)];
  }

  const rows = new Map(allPlugins.map(({ name }, row) => [name, row]));
  const place = (/** @type {Kind} */ { users }) =>
    Math.min(allPlugins.length, ...[...users.keys()].flatMap((name) => rows.get(name) ?? []));
  allKinds.sort((a, b) => worstFirst(a, b) || place(a) - place(b));
  const [plugins, morePlugins] = shorten(allPlugins, SHOWN, "plugins", view);
  const [kinds, moreKinds] = shorten(allKinds, SHOWN, "kinds", view);
  if (morePlugins instanceof Element) morePlugins.append(" plugins");
  if (moreKinds instanceof Element) moreKinds.append(" kinds");
  const left = plugins.map((it) => node({ plugin: it.name }, it, view));
  const picture = element(
    "div",
    { class: "picture" },
    element("div", { class: "plugins" }, ...left),
    edges(plugins, kinds),
    element("div", { class: "kinds" }, ...kinds.map((it) => kindNode(it, view))),
  );
  return [
    title,
    picture,
    paragraph("ends", morePlugins, moreKinds),
    paragraph("faint legend", "A dashed line leads to an informer that is not up to date."),
  ];
}

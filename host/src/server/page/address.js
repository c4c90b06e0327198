// The view lives in the address's fragment, so that a reload, a shared link and Back all keep it.

/** @type {Choice} */
export const NOTHING = { plugin: "", key: null, kind: "", member: "" };

/**
 * @param {string} fragment
 * @returns {View}
 */
export function parse(fragment) {
  const given = new URLSearchParams(fragment.replace(/^#/, ""));
  return {
    filter: given.get("filter") ?? "",
    plugin: given.get("plugin") ?? "",
    key: given.get("key"),
    kind: given.get("kind") ?? "",
    member: given.get("member") ?? "",
    page: given.get("page") ?? "",
    expanded: given.getAll("all"),
  };
}

/**
 * @param {View} view
 * @returns {string}
 */
export function address({ filter, plugin, key, kind, member, page, expanded }) {
  const parts = new URLSearchParams(
    Object.entries({ filter, plugin, kind, member, page }).filter(([, value]) => value),
  );
  if (key !== null) parts.append("key", key);
  for (const list of expanded) parts.append("all", list);
  return `#${parts.toString().replaceAll("%2F", "/")}`;
}

/**
 * What the details are about, as one word. It is empty if they are closed.
 * @param {Choice} choice
 * @returns {string}
 */
export function identity({ plugin, key, kind, member }) {
  if (plugin) return key === null ? `plugin/${plugin}` : `key/${plugin}/${key}`;
  return kind ? `kind/${kind}` : member && `member/${member}`;
}

/**
 * The attributes of a link that opens details.
 * @param {Partial<Choice>} wanted
 * @param {View} view
 * @returns {import("./dom.js").Attributes}
 */
export function opening(wanted, view) {
  const choice = { ...NOTHING, ...wanted };
  return { href: address({ ...view, ...choice }), "data-id": identity(choice) };
}

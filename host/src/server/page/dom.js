// Building elements. Strings only ever become text nodes, or the values of attributes.

import { address, opening } from "./address.js";
import { number, printable } from "./format.js";

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number>} Attributes */
/** @typedef {{id: string, cells: Child[]}} Row */

const SVG_TAGS = new Set(["svg", "path", "rect"]);

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 * @returns {Element}
 */
export function element(tag, attributes, ...children) {
  const made = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    made.setAttribute(name, String(value));
  }
  for (const child of children) {
    if (child) made.append(typeof child === "string" ? printable(child) : child);
  }
  return made;
}

/**
 * A `span` of one class.
 * @param {string} kind
 * @param {...Child} children
 * @returns {Element}
 */
export function span(kind, ...children) {
  return element("span", { class: kind }, ...children);
}

/**
 * A paragraph of one class, or nothing if it would be empty.
 * @param {string} kind
 * @param {...Child} children
 * @returns {Child}
 */
export function paragraph(kind, ...children) {
  return children.some(Boolean) && element("p", { class: kind }, ...children);
}

/**
 * A link that opens details.
 * @param {Partial<Choice>} choice
 * @param {View} view
 * @param {...Child} children
 * @returns {Element}
 */
export function link(choice, view, ...children) {
  return element("a", opening(choice, view), ...children);
}

/**
 * A link to another view. `id` is what it stands for, whatever it says.
 * @param {string} id
 * @param {View} view
 * @param {string} label
 * @returns {Element}
 */
export function action(id, view, label) {
  return element("a", { class: "action", href: address(view), "data-id": id }, label);
}

/**
 * Links on one line.
 * @param {Element[]} links
 * @returns {Element}
 */
export function series(links) {
  return element("span", { class: "series", "data-id": "series" }, ...links);
}

/**
 * @param {string} iso
 * @returns {Element}
 */
export function time(iso) {
  const at = new Date(iso);
  const isToday = at.toDateString() === new Date().toDateString();
  const text = isToday ? at.toLocaleTimeString() : at.toLocaleString();
  return element("time", { datetime: iso, title: iso }, text);
}

/**
 * A bar filled to `part` of `whole`.
 * @param {number} part
 * @param {number} whole
 * @param {Tone} tone
 * @returns {Element}
 */
export function bar(part, whole, tone) {
  const width = `${whole > 0 ? Math.min(100, (100 * part) / whole).toFixed(1) : 0}%`;
  return element(
    "svg",
    { class: `bar ${tone}`, "aria-hidden": "true" },
    element("rect", { width, height: "100%" }),
  );
}

/**
 * A column whose name starts with `#` holds numbers, and one with `*` long text. Where it is
 * narrow, the style sheet stacks a row's cells, each with its `data-label`.
 * @param {string[]} columns
 * @param {Row[]} rows
 * @returns {Child}
 */
export function table(columns, rows) {
  const heads = columns.map((name) => ({
    class: { "#": "number", "*": "long" }[name.charAt(0)] ?? "",
    "data-label": name.replace(/^[#*]/, ""),
  }));
  const head = element("tr", {}, ...heads.map((it) => element("th", it, it["data-label"])));
  const body = rows.map(({ id, cells }) =>
    element("tr", { "data-id": id }, ...cells.map((it, at) => element("td", heads[at] ?? {}, it))),
  );
  return (
    rows.length > 0 &&
    element(
      "table",
      { "data-id": columns.join() },
      element("thead", {}, head),
      element("tbody", {}, ...body),
    )
  );
}

/**
 * Names and values. Those without a value are left out.
 * @param {Record<string, Child>} values
 * @returns {Element}
 */
export function facts(values) {
  const rows = Object.entries(values).map(
    ([name, value]) =>
      value &&
      element("div", { "data-id": name }, element("dt", {}, name), element("dd", {}, value)),
  );
  return element("dl", {}, ...rows);
}

/**
 * The first `limit` items, or all once the reader has asked, and the link that asks. An item that
 * is held stays, wherever it has moved to.
 * @template {{id: string}} T
 * @param {T[]} items
 * @param {number} limit
 * @param {string} list
 * @param {View} view
 * @returns {[T[], Child]}
 */
export function shorten(items, limit, list, view) {
  if (items.length <= limit) return [items, null];
  const id = `all/${list}`;
  if (view.expanded.includes(list)) {
    const expanded = view.expanded.filter((it) => it !== list);
    return [items, action(id, { ...view, expanded }, "Show fewer")];
  }
  return [
    items.filter((item, at) => at < limit || view.held?.has(item.id)),
    action(id, { ...view, expanded: [...view.expanded, list] }, `Show all ${number(items.length)}`),
  ];
}

/**
 * A table under a heading, shortened, or nothing if it has no rows.
 * @param {Element} heading
 * @param {string[]} columns
 * @param {Row[]} rows
 * @param {string} list
 * @param {View} view
 * @returns {Child[]}
 */
export function listing(heading, columns, rows, list, view) {
  const [shown, more] = shorten(rows, 10, list, view);
  return rows.length > 0 ? [heading, table(columns, shown), more] : [];
}

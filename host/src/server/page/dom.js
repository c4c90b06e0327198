// Building and updating elements. Strings only ever become text nodes.

/** @typedef {Node | string | null | false} Child */
/** @typedef {Record<string, string | number>} Attributes */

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
    if (child) made.append(child);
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
 * Gives the element with this id new content.
 * @param {string} id
 * @param {Child[]} children
 * @returns {void}
 */
export function fill(id, children) {
  const target = document.getElementById(id);
  if (target) patchChildren(target, element("div", {}, ...children));
}

/**
 * Changes only what differs, so that focus, scrolling and selected text outlast a refresh.
 * @param {Element} old
 * @param {Element} fresh
 * @returns {void}
 */
function patchChildren(old, fresh) {
  const [olds, wanted] = [[...old.childNodes], [...fresh.childNodes]];
  for (const extra of olds.slice(wanted.length)) extra.remove();
  wanted.forEach((node, at) => {
    const present = olds[at];
    if (!present) {
      old.append(node);
    } else if (
      present instanceof Element &&
      node instanceof Element &&
      present.tagName === node.tagName
    ) {
      patchAttributes(present, node);
      patchChildren(present, node);
    } else if (!present.isEqualNode(node)) {
      present.replaceWith(node);
    }
  });
}

/**
 * @param {Element} old
 * @param {Element} fresh
 * @returns {void}
 */
function patchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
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
 * A column whose name starts with `#` holds numbers.
 * @param {string[]} columns
 * @param {Child[][]} rows
 * @returns {Element}
 */
export function table(columns, rows) {
  /** @type {(tag: string, cells: Child[]) => Element} */
  const row = (tag, cells) =>
    element(
      "tr",
      {},
      ...cells.map((cell, at) =>
        element(tag, columns[at]?.startsWith("#") ? { class: "number" } : {}, cell),
      ),
    );
  const names = columns.map((name) => name.replace("#", ""));
  const head = element("thead", {}, row("th", names));
  const body = element("tbody", {}, ...rows.map((cells) => row("td", cells)));
  return element("div", { class: "scroll" }, element("table", {}, head, body));
}

/**
 * The first `limit` items, or all once the reader has asked, and the button that asks.
 * @template T
 * @param {T[]} items
 * @param {number} limit
 * @param {string} section
 * @param {View} view
 * @returns {[T[], Child]}
 */
export function shorten(items, limit, section, view) {
  if (items.length <= limit) return [items, null];
  const whole = view.expanded.has(section);
  const label = whole ? "Show fewer" : `Show all ${items.length}`;
  const button = element(
    "button",
    { type: "button", class: "more", "data-expand": section },
    label,
  );
  return [whole ? items : items.slice(0, limit), button];
}

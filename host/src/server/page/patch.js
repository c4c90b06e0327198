// Updating the document in place, so that focus, scrolling and selected text outlast a refresh.
// An element with a `data-id` stands for one thing: it moves with it, and never becomes another.

import { element } from "./dom.js";

/**
 * Gives the element with this id new content. If what had the focus is gone, the element takes it.
 * @param {string} id
 * @param {import("./dom.js").Child[]} children
 * @returns {void}
 */
export function fill(id, children) {
  const target = document.getElementById(id);
  if (!target) return;
  const focused = target.contains(document.activeElement) ? document.activeElement : null;
  patchChildren(target, element("div", {}, ...children));
  if (focused && !(focused.isConnected && target.hasChildNodes())) {
    (target.hasChildNodes() ? target : target.closest("main"))?.focus({ preventScroll: true });
  }
}

/**
 * @param {Node} node
 * @returns {string}
 */
function kindOf(node) {
  return node instanceof Element ? `${node.tagName} ${node.getAttribute("data-id")}` : "text";
}

/**
 * @param {Element} old
 * @param {Element} fresh
 * @returns {void}
 */
function patchChildren(old, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...old.childNodes].reverse()) {
    const alike = spare.get(kindOf(node)) ?? [];
    alike.push(node);
    spare.set(kindOf(node), alike);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const present = spare.get(kindOf(node))?.pop();
    if (present instanceof Element && node instanceof Element) {
      patchAttributes(present, node);
      patchChildren(present, node);
    } else if (present && present.nodeValue !== node.nodeValue) {
      present.nodeValue = node.nodeValue;
    }
    return present ?? node;
  });
  for (const extra of [...spare.values()].flat()) extra.remove();
  arrange(old, wanted);
}

/**
 * An element that is moved loses the focus, so the others move around the one that has it.
 * @param {Element} parent
 * @param {ChildNode[]} wanted
 * @returns {void}
 */
function arrange(parent, wanted) {
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next || node.contains(document.activeElement)) {
      while (next && next !== node) {
        const passed = next;
        next = next.nextSibling;
        passed.remove();
      }
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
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

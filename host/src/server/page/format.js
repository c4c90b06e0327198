// Numbers, times and states as the page words them.

/** @type {Tone[]} The worst first. */
export const TONES = ["bad", "warn", "good", "idle"];

/**
 * @param {number} value
 * @returns {string}
 */
export function number(value) {
  return value.toLocaleString("en");
}

/**
 * @param {number} value
 * @param {string} noun
 * @returns {string}
 */
export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * @param {number} value
 * @returns {string}
 */
export function bytes(value) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  return `${(value / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/**
 * @param {number} seconds
 * @returns {string}
 */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return `${Math.round(seconds / 60)} min`;
}

/**
 * `text` with the characters that would hide or reorder others written as escapes.
 * @param {string} text
 * @returns {string}
 */
export function printable(text) {
  return text.replace(
    /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (found) => `\\u{${found.charCodeAt(0).toString(16)}}`,
  );
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} value
 * @returns {number}
 */
export function sum(items, value) {
  return items.reduce((total, item) => total + value(item), 0);
}

/**
 * @param {PluginStatus} plugin
 * @returns {Tone}
 */
export function pluginTone({ state, failingKeys, reconciles }) {
  if (state === "failed" || (failingKeys > 0 && reconciles.success === 0)) return "bad";
  if (state === "standby" || state === "paused") return "idle";
  return state === "active" && failingKeys === 0 ? "good" : "warn";
}

/**
 * @param {Informer} informer
 * @returns {Tone}
 */
export function informerTone({ state, reason, optional }) {
  if (state === "synced") return "good";
  return !optional && (state === "stale" || (state === "pending" && reason)) ? "bad" : "warn";
}

/**
 * @param {Informer} informer
 * @returns {string}
 */
export function informerState({ state, reason, listed, expected }) {
  if (state === "pending" && reason) return reason;
  if (state === "synced" || state === "stale" || listed === null) return state;
  return `listing ${number(listed)}${expected ? ` of ${number(expected)}` : ""}`;
}

/**
 * What tells an informer from the others of its kind.
 * @param {Informer} informer
 * @returns {string}
 */
export function scope({ apiVersion, namespace, labelSelector, fieldSelector, metadataOnly }) {
  const place = namespace && `in ${namespace}`;
  return [apiVersion, place, labelSelector, fieldSelector, metadataOnly && "metadata only"]
    .filter(Boolean)
    .join(" · ");
}

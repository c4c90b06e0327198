// Numbers, times and names as the page words them.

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
  if (seconds > 0 && seconds < 0.01) return `${(seconds * 1000).toFixed(1)} ms`;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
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
 * The parts that are there, on one line.
 * @param {...(string | null | undefined | false)} parts
 * @returns {string}
 */
export function joined(...parts) {
  return parts.filter(Boolean).join(" · ");
}

/**
 * @param {Informer} informer
 * @returns {string}
 */
export function kindName({ resource, apiVersion }) {
  return apiVersion.includes("/") ? `${resource}.${apiVersion.split("/")[0]}` : resource;
}

/**
 * The same for all informers of one kind in the host's cluster, or in all members together.
 * @param {Informer} informer
 * @returns {string}
 */
export function kindId(informer) {
  return `${informer.member ? "members/" : ""}${kindName(informer)}`;
}

/**
 * What tells an informer from the others of its kind.
 * @param {Informer} informer
 * @returns {string}
 */
export function scope({
  apiVersion,
  namespace,
  labelSelector,
  fieldSelector,
  metadataOnly,
  projection,
}) {
  const place = namespace && `in ${namespace}`;
  const part = metadataOnly ? "metadata only" : projection && `${projection.length} fields`;
  return joined(apiVersion, place, labelSelector, fieldSelector, part);
}

/**
 * `text` as one word of a shell.
 * @param {string} text
 * @returns {string}
 */
export function shellWord(text) {
  return /^[\w.:/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/**
 * `command`, made to ask the host that serves this page.
 * @param {string} command
 * @returns {string}
 */
export function withUrl(command) {
  const url = location.origin + location.pathname.replace(/\/$/, "");
  return `${command} --url ${shellWord(url)}`;
}

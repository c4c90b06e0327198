// Asking the host. URLs are relative, so the page also works behind a proxy's prefix.

import { identity } from "./address.js";
import { needle } from "./filter.js";

const TIMEOUT_MS = 8000;
/** Failing keys on a page, and in a plugin's details. */
const KEYS = "10";

/** The host has answered, and finds fault with what the address asks for. */
class Refusal extends Error {}

/**
 * @template T
 * @param {string} path
 * @param {Record<string, string>} query
 * @param {AbortSignal} signal
 * @returns {Promise<T>}
 */
async function get(path, query, signal) {
  const answer = await fetch(`v1/${path}?${new URLSearchParams(query)}`, {
    signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
  });
  if (answer.ok) return answer.json();
  const Failure = [400, 404, 414, 431].includes(answer.status) ? Refusal : Error;
  throw new Failure(`status ${answer.status}`);
}

/**
 * A list for the view, which is empty if the view names something that the host does not know.
 * @template T
 * @param {string} path
 * @param {Record<string, string>} query
 * @param {AbortSignal} signal
 * @returns {Promise<Page<T>>}
 */
async function find(path, query, signal) {
  try {
    return await get(path, query, signal);
  } catch (error) {
    if (error instanceof Refusal) return { items: [] };
    throw error;
  }
}

/**
 * @param {string} plugin
 * @param {string} key
 * @param {AbortSignal} signal
 * @returns {Promise<KeyReport[]>}
 */
async function why(plugin, key, signal) {
  /** @type {Page<KeyReport>} */
  const { items } = await find(`plugins/${encodeURIComponent(plugin)}/why`, { key }, signal);
  return items;
}

/**
 * The plugins that know a key of just this name. It takes a request for each plugin, so it is done
 * once for a filter, and not at each refresh.
 * @param {PluginStatus[]} plugins
 * @param {string} key
 * @param {AbortSignal} signal
 * @returns {Promise<Lookup>}
 */
export async function lookUp(plugins, key, signal) {
  const knownTo = [];
  for (const { name, controllers } of plugins) {
    if (key && controllers.length > 0 && (await why(name, key, signal)).length > 0) {
      knownTo.push(name);
    }
  }
  return { key, knownTo };
}

/**
 * @param {View} view
 * @param {AbortSignal} signal
 * @returns {Promise<Chosen>}
 */
async function chosen(view, signal) {
  const { plugin, key } = view;
  /** @type {Page<FailingKey>} */
  const failing =
    plugin && key === null
      ? await find("failing-keys", { plugin, limit: KEYS }, signal)
      : { items: [] };
  const reports = plugin && key !== null ? await why(plugin, key, signal) : [];
  return { id: identity(view), failing: failing.items, reports };
}

/**
 * @param {View} view
 * @param {AbortSignal} signal
 * @returns {Promise<Omit<Status, "lookup">>}
 */
export async function load(view, signal) {
  /** @type {<T>(name: string) => Promise<T[]>} */
  const list = async (name) => /** @type {Page<never>} */ (await get(name, {}, signal)).items;
  const query = { search: needle(view), continue: view.page, limit: KEYS };
  // One at a time, as the host renders them: a page takes one of its places, and not eight.
  return {
    host: await get("host", {}, signal),
    plugins: await list("plugins"),
    informers: await list("informers"),
    members: await list("members"),
    objects: await list("plugin-objects"),
    findings: await list("findings"),
    failing: await find("failing-keys", query, signal),
    chosen: await chosen(view, signal),
  };
}

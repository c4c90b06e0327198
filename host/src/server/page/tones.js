// How each thing is doing. Only what is known to work is green.

import { number } from "./format.js";

/** @type {Tone[]} The worst first. */
const TONES = ["bad", "warn", "good", "idle"];

/**
 * @param {{tone: Tone}} a
 * @param {{tone: Tone}} b
 * @returns {number}
 */
export function worstFirst(a, b) {
  return TONES.indexOf(a.tone) - TONES.indexOf(b.tone);
}

/**
 * A standby calls no plugin, so it cannot tell which keys fail.
 * @param {Status} status
 * @returns {boolean}
 */
export function isStandby({ host: { leadership } }) {
  return leadership?.leader === false;
}

/**
 * @param {Finding} finding
 * @returns {Tone}
 */
export function findingTone({ severity }) {
  return severity === "error" ? "bad" : "warn";
}

/**
 * @param {Informer} informer
 * @returns {Verdict}
 */
export function ofInformer({ state, reason, staleInSeconds, optional, listed, expected }) {
  const stopped = optional ? "warn" : "bad";
  if (state === "synced") {
    if (reason) return { tone: "warn", state: reason };
    return staleInSeconds === null ? { tone: "good", state } : { tone: "warn", state: "behind" };
  }
  if (state === "stale") return { tone: stopped, state };
  if (state === "pending" && reason) return { tone: stopped, state: reason };
  if (listed === null) return { tone: "warn", state };
  const total = expected ? ` of ${number(expected)}` : "";
  return { tone: "warn", state: `listing ${number(listed)}${total}` };
}

/**
 * A plugin is no better than the findings that touch it, or the informers that it uses.
 * @param {PluginStatus} plugin
 * @param {Status} status
 * @returns {Verdict}
 */
export function ofPlugin({ name, state, candidate, failingKeys, informers }, { findings }) {
  const touching = findings.filter(({ plugins }) => plugins.includes(name));
  const isStoppedBy = (/** @type {Finding} */ { severity, subject }) =>
    severity === "error" && (state === "waiting" || subject === `plugin-${name}`);
  if (state === "failed" || touching.some(isStoppedBy)) return { tone: "bad", state };
  const isStrained = informers.some((it) => ofInformer(it).tone !== "good");
  if (touching.length > 0 || isStrained || failingKeys > 0 || candidate) {
    return { tone: "warn", state };
  }
  if (state === "standby" || state === "paused") return { tone: "idle", state };
  return { tone: state === "active" ? "good" : "warn", state };
}

/**
 * @param {Member} member
 * @param {Status} status
 * @returns {Verdict}
 */
export function ofMember({ name, reason }, { informers }) {
  if (reason === "NotChecked") return { tone: "idle", state: "not checked yet" };
  if (reason) return { tone: reason === "Syncing" ? "warn" : "bad", state: reason };
  const own = informers.filter(({ member }) => member === name).map(ofInformer);
  return (
    own.sort(worstFirst).find(({ tone }) => tone !== "good") ?? { tone: "good", state: "ready" }
  );
}

/**
 * That it is registered does not show that the API server can reach it.
 * @param {Webhook} webhook
 * @param {PluginStatus} plugin
 * @returns {Verdict}
 */
export function ofWebhook({ reason, lastError, allowed, denied }, { dryRun }) {
  if (reason) return { tone: "warn", state: reason };
  if (lastError) return { tone: allowed + denied > 0 ? "warn" : "bad", state: "requests failed" };
  if (dryRun) return { tone: "idle", state: "dry run" };
  if (allowed + denied === 0) return { tone: "idle", state: "not called yet" };
  return { tone: "good", state: "ready" };
}

/**
 * Its status is what the leader last wrote, so it is no better than its plugin is now.
 * @param {PluginObject} object
 * @param {Status} status
 * @returns {Verdict}
 */
export function ofObject({ name, admitted, ready, reason, stalled }, status) {
  const state = reason ?? "not reported yet";
  if (stalled) return { tone: "bad", state };
  if (!ready) return { tone: ready === null || reason === "Paused" ? "idle" : "warn", state };
  const plugin = admitted && status.plugins.find((it) => it.name === name);
  return { tone: plugin ? ofPlugin(plugin, status).tone : "idle", state };
}

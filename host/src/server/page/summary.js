// The host at a glance: the tab's title, the heading, the tiles and the findings.

import { action, element, link, paragraph, series, shorten, span } from "./dom.js";
import { shownFindings } from "./filter.js";
import { bytes, count, kindId, number, sum, withUrl } from "./format.js";
import { findingTone, isStandby, ofInformer } from "./tones.js";

/**
 * Whether it is ready, and how much is wrong.
 * @param {Status} status
 * @returns {Verdict[]}
 */
function verdicts(status) {
  const { findings } = status;
  const { ready, shuttingDown } = status.host;
  const errors = findings.filter(({ severity }) => severity === "error").length;
  const warnings = findings.length - errors;
  /** @type {Verdict[]} */
  const all = [];
  if (shuttingDown) all.push({ tone: "warn", state: "Shutting down" });
  else if (!ready) all.push({ tone: "bad", state: "Not ready" });
  else
    all.push({ tone: findings.length > 0 || isStandby(status) ? "idle" : "good", state: "Ready" });
  if (errors > 0) all.push({ tone: "bad", state: count(errors, "error") });
  if (warnings > 0) all.push({ tone: "warn", state: count(warnings, "warning") });
  return all;
}

/**
 * A tab shows only its first words, so "Ready" does not come before trouble.
 * @param {Status} status
 * @returns {string}
 */
export function title(status) {
  const telling = verdicts(status).filter(({ tone }) => tone !== "idle");
  return [...telling.map(({ state }) => state), ...(isStandby(status) ? ["Standby"] : [])].join(
    ", ",
  );
}

/** @type {Panel} */
export function host(status) {
  const { version, leadership } = status.host;
  const holder = leadership?.holder ? `${leadership.holder} leads` : "nobody leads";
  return [
    ...verdicts(status).map(({ tone, state }) => span(`pill ${tone}`, state)),
    leadership && span("pill idle", leadership.leader ? "Leader" : `Standby: ${holder}`),
    span("faint", version),
  ];
}

/**
 * @param {string} label
 * @param {string} value
 * @param {string} note
 * @param {Tone | false} tone Of the note, if that tells of trouble.
 * @returns {Element}
 */
function tile(label, value, note, tone) {
  const parts = [span("faint", label), element("b", {}, value)];
  return element("div", { class: "tile" }, ...parts, span(tone ? `state ${tone}` : "faint", note));
}

/**
 * Such as "2 waiting, 1 failed".
 * @param {string[]} states
 * @returns {string}
 */
function tally(states) {
  const times = (/** @type {string} */ state) => states.filter((it) => it === state).length;
  return [...new Set(states)].map((state) => `${number(times(state))} ${state}`).join(", ");
}

/** @type {Panel} */
export function totals(status) {
  const { plugins, informers } = status;
  const inactive = plugins.map(({ state }) => state).filter((state) => state !== "active");
  const isHeldUp = inactive.some((state) => state !== "standby" && state !== "paused");
  const behind = informers
    .filter((it) => ofInformer(it).tone !== "good")
    .map(({ state, reason }) => (state !== "synced" ? state : reason ? "reconnecting" : "behind"));
  const failing = sum(plugins, (it) => it.failingKeys);
  const owners = count(plugins.filter((it) => it.failingKeys > 0).length, "plugin");
  const failed = sum(plugins, (it) => it.reconciles.error);
  /** @type {(all: unknown[], others: unknown[]) => string} */
  const share = (all, others) => `${number(all.length - others.length)} of ${number(all.length)}`;
  return [
    tile("Plugins active", share(plugins, inactive), tally(inactive), isHeldUp && "warn"),
    tile("Informers up to date", share(informers, behind), tally(behind), "warn"),
    isStandby(status)
      ? tile("Keys failing", "?", "only the leader knows", false)
      : tile("Keys failing", number(failing), failing > 0 ? `in ${owners}` : "", "warn"),
    tile(
      "Keys queued",
      number(sum(plugins, (it) => it.queued)),
      isStandby(status) ? "for a takeover" : "",
      false,
    ),
    tile(
      "Reconciles so far",
      number(failed + sum(plugins, (it) => it.reconciles.success)),
      failed > 0 ? `${number(failed)} of them failed` : "",
      false,
    ),
    tile(
      "Objects cached",
      number(sum(informers, (it) => it.objects)),
      `${bytes(sum(informers, (it) => it.bytes))} as JSON`,
      false,
    ),
  ];
}

/**
 * What a finding's subject opens, if anything.
 * @param {Finding} finding
 * @param {Status} status
 * @returns {Partial<Choice> | undefined}
 */
function choiceOf({ subject, plugins: [plugin] }, { informers }) {
  if (plugin && /^(plugin|webhook)-/.test(subject)) return { plugin };
  if (subject.startsWith("member ")) return { member: subject.slice("member ".length) };
  const informer = informers.find(({ check }) => check === subject);
  return informer && { kind: kindId(informer) };
}

/**
 * @param {Finding[]} all
 * @param {string} list
 * @param {Status} status
 * @param {View} view
 * @returns {import("./dom.js").Child[]}
 */
export function findingList(all, list, status, view) {
  // A count in the reason changes while the finding stays the same.
  const idOf = (/** @type {Finding} */ it) =>
    `${it.subject} ${it.keys.length ? "keys" : it.reason}`;
  const [shown, more] = shorten(
    all.map((it) => ({ ...it, id: idOf(it) })),
    4,
    list,
    view,
  );
  const items = shown.map((finding) => {
    const { id, severity, subject, reason, message, remedy, plugins, keys } = finding;
    const choice = choiceOf(finding, status);
    const code = (/** @type {string} */ text) =>
      element("code", {}, text.startsWith("berth why ") ? withUrl(text) : text);
    const affected = plugins.slice(0, 5).map((plugin) => link({ plugin }, view, plugin));
    const others = plugins.length - affected.length;
    return element(
      "li",
      { class: findingTone(finding), "data-id": id },
      element(
        "p",
        {},
        span("hidden", `${severity}: `),
        element("b", {}, choice ? link(choice, view, subject) : subject),
        " ",
        span("state", reason),
      ),
      paragraph("message", message),
      keys.length > 0 &&
        element(
          "p",
          { "data-id": "keys" },
          span("faint", "Last calls of "),
          series(keys.map((key) => link({ plugin: plugins[0] ?? "", key }, view, key))),
        ),
      !choice?.plugin &&
        affected.length > 0 &&
        element(
          "p",
          { "data-id": "plugins" },
          span("faint", "Affects "),
          series(affected),
          others > 0 && span("faint", ` and ${number(others)} more`),
        ),
      paragraph("faint", ...remedy.split("`").map((part, at) => (at % 2 ? code(part) : part))),
    );
  });
  return items.length > 0 ? [element("ul", { class: "findings" }, ...items), more] : [];
}

/** @type {Panel} */
export function findings(status, view) {
  if (status.findings.length === 0) return [];
  const shown = shownFindings(status, view);
  const hidden = status.findings.length - shown.length;
  return [
    element("h2", {}, "Needs attention"),
    ...findingList(shown, "findings", status, view),
    hidden > 0 &&
      element(
        "p",
        { class: "faint" },
        `The filter hides ${count(hidden, "finding")}. `,
        action("unfiltered", { ...view, filter: "", page: "" }, "Clear it"),
      ),
  ];
}

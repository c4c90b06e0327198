// What the filter finds. Any name that the page or /readyz shows can be typed into it.

/**
 * @param {View} view
 * @returns {string}
 */
export function needle({ filter }) {
  return filter.trim().toLowerCase();
}

/**
 * @param {View} view
 * @param {...(string | null)} texts
 * @returns {boolean}
 */
export function matches(view, ...texts) {
  const wanted = needle(view);
  return !wanted || texts.some((text) => text?.toLowerCase().includes(wanted));
}

/**
 * The plugins that the filter names, or whose key, controller, webhook or object it names.
 * @param {Status} status
 * @param {View} view
 * @returns {Set<string>}
 */
export function named({ plugins, objects, failing, lookup }, view) {
  const wanted = needle(view);
  const found = plugins.filter(
    ({ name, state, controllers, webhooks }) =>
      (wanted.startsWith("plugin-") && `plugin-${name}`.startsWith(wanted)) ||
      wanted === state ||
      matches(
        view,
        name,
        ...[...controllers, ...webhooks].map((it) => `${name}/${it.name}`),
        ...webhooks.map(({ check }) => check),
      ),
  );
  const released = objects.filter((it) => it.admitted && isObject(it, view));
  return new Set([
    ...[...found, ...released].map(({ name }) => name),
    ...failing.items.map(({ plugin }) => plugin),
    ...(lookup.key === view.filter.trim() ? lookup.knownTo : []),
  ]);
}

/**
 * @param {PluginObject} object
 * @param {View} view
 * @returns {boolean}
 */
export function isObject({ namespace, name, module }, view) {
  return matches(view, `${namespace}/${name}`) || needle(view) === module.toLowerCase();
}

/**
 * Those that are named, and those that watch something that is.
 * @param {Status} status
 * @param {View} view
 * @returns {PluginStatus[]}
 */
export function shownPlugins(status, view) {
  const names = named(status, view);
  return status.plugins.filter(
    ({ name, informers }) => names.has(name) || informers.some((it) => matches(view, it.check)),
  );
}

/**
 * @param {Status} status
 * @param {View} view
 * @returns {Finding[]}
 */
export function shownFindings(status, view) {
  const names = new Set(shownPlugins(status, view).map(({ name }) => name));
  return status.findings.filter(
    ({ subject, reason, message, plugins }) =>
      matches(view, subject, reason, message) || plugins.some((name) => names.has(name)),
  );
}

// Reads of the declared watches.

import * as host from "berth:plugin/cache@1.4.0";
import type { Mapped } from "./descriptor.ts";
import { call, items, optional } from "./host.ts";
import { indexFunction } from "./mapper.ts";
import { asWatch, type Watched } from "./watch.ts";

/**
 * A view of one watch's objects.
 *
 * Every read is a subscription, a miss too: the key is called again when the answer may have
 * changed. A watch that is not synced throws, and never gives an empty answer. So does one that is
 * undeclared, unless the plugin's `role` lets it start.
 */
export interface Cache<T> {
  get(name: string): T | undefined;
  /** The objects as of one moment, sorted by namespace and name. */
  list(options?: { labelSelector?: string }): IterableIterator<T>;
  /** As `list`, for the objects that one of the watch's indexes holds under `value`. */
  byIndex(index: string, value: string, options?: { labelSelector?: string }): IterableIterator<T>;
}

/**
 * Reads a named watch, or else the plugin's only watch of the kind. Without a namespace, or with
 * an empty one, lists cover all that are watched. A watch with `members` is read in one `member`.
 */
export function cache<T>(
  watched: Watched<T>,
  namespace?: string,
  options?: { member?: string },
): Cache<T> {
  const { name: watch, kind } = asWatch(watched);
  const which = watch ? { watch } : { apiVersion: kind.apiVersion, kind: kind.kind };
  const query = { ...which, namespace: namespace || undefined, member: options?.member };
  const isRead = ({ name, watch: { kind: its } }: Mapped) =>
    watch
      ? name === watch
      : !query.member && its.apiVersion === kind.apiVersion && its.kind === kind.kind;
  return {
    get: (name) => optional(call(host.get, { ...query, name })),
    list: (options) => items(host.list, { ...options, ...query }),
    *byIndex(index, value, options) {
      const values = indexFunction(isRead, index);
      for (const item of items<T>(host.byIndex, { ...options, ...query, index, value })) {
        // For a function, Berth gives all that may have the value.
        if (values?.(item).includes(value) ?? true) yield item;
      }
    },
  };
}

/** A member cluster. */
export interface Member {
  name: string;
  /** All the caller's required member watches are synced there. If not, `reason` says why. */
  ready: boolean;
  reason: string | null;
}

/** The member clusters. Like any read, this is a subscription. It needs `allow.members`. */
export function members(): Member[] {
  return JSON.parse(call(host.members));
}

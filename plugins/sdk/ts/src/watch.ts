// Kinds, and what a plugin watches and writes of them.

declare const objectType: unique symbol;

/** A kind of Kubernetes object, whose values have the type `T`. Nothing checks that they do. */
export interface Kind<T = unknown> {
  apiVersion: string;
  kind: string;
  /** The plural in URLs and RBAC. The default is the English plural, in lower case. */
  resource?: string;
  clusterScoped?: boolean;
  readonly [objectType]?: T;
}

/** The usual part of an object's `metadata`. */
export interface Metadata {
  name: string;
  namespace?: string;
  uid: string;
  resourceVersion: string;
  generation?: number;
  creationTimestamp: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
}

/** A set of objects that Berth keeps cached. The plugin is called only while it is complete. */
export interface Watch<T = unknown> {
  kind: Kind<T>;
  /** For `cache`. Only a plugin that reads one of several watches of a kind needs it. */
  name?: string;
  /** By default, all that the settings allow. Berth refuses an empty list. */
  namespaces?: string[];
  labelSelector?: string;
  fieldSelector?: string;
  metadataOnly?: boolean;
  /**
   * The paths of the only fields that the plugin gets, such as `spec.containers.image`. A change to
   * any other wakes no key. Objects always have `apiVersion`, `kind` and metadata's `name`,
   * `namespace`, `uid`, `resourceVersion`, `generation` and `deletionTimestamp`. Berth takes 1 to
   * 256 paths, and none with `metadataOnly`.
   */
  projection?: string[];
  /** Lets the plugin run while this is not synced. Reading it then fails with `NotSynced`. */
  optional?: boolean;
  /** Only these changes wake keys. Creation, the start of a deletion and its end always do. */
  changes?: { generation?: boolean; labels?: boolean; annotations?: boolean; fields?: string[] };
  indexes?: Index<T>[];
  /** Watches in every member cluster, and not in Berth's own. */
  members?: boolean;
}

/**
 * Indexes objects by a path, which passes through arrays; by a label; by their owners' UIDs; or by
 * the `values` that a function gives, from the object alone.
 *
 * A function costs more: a look-up subscribes as a list does. Its watch can have no `changes`, and
 * be neither `optional`, nor for `members`, nor a template's.
 */
export type Index<T = unknown> = { name: string } & (
  | { field: string }
  | { label: string }
  | { owner: true }
  | { values(object: T): string[] }
);

/** A kind stands for the watch of all its objects. */
export type Watched<T = unknown> = Kind<T> | Watch<T>;

/** The requests that a plugin will make about a kind through `api`. Berth refuses all others. */
export interface Access {
  kind: Kind;
  /** An apply takes `create` and `patch`. */
  verbs: ("create" | "update" | "patch" | "delete" | "deletecollection" | "get" | "list")[];
  /** Makes the entry cover that subresource alone. */
  subresource?: string;
  /** By default, all that the settings allow. Berth refuses an empty list. */
  namespaces?: string[];
  /** Covers the member clusters, and not Berth's own. */
  members?: boolean;
}

/** A right in RBAC, for a plugin's `rules` or its `role`. */
export interface Rule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
}

export function asWatch<T>(watched: Watched<T>): Watch<T> {
  return "apiVersion" in watched ? { kind: watched } : watched;
}

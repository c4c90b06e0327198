// Requests to an API server.

import * as host from "berth:plugin/api@1.4.0";
import { call, items, optional } from "./host.ts";
import type { Kind } from "./watch.ts";

/** An object to write. It may leave out `apiVersion` and `kind`. */
export type Body = object;

/** A write fails unless the object has these values. */
export interface Preconditions {
  uid?: string;
  resourceVersion?: string;
}

/** Writes and live reads of one kind. Writes give the object as it is afterwards. */
export interface Api<T> {
  /**
   * Creates or updates an object by server-side apply. Berth sends nothing if the object is still
   * as the same apply left it. With `force: false`, taking a field from another manager fails with
   * `Conflict`. With `adopt`, a child may take over an object that is not this key's.
   *
   * With `replaceIfImmutable`, a child is deleted and made anew if an immutable field would change
   * and the API server would accept the new object. Whatever the old child held is lost. While
   * finalizers hold it, the apply fails with `Conflict`, and its going wakes the key.
   */
  apply(
    body: Body,
    options?: Preconditions & { force?: boolean; adopt?: boolean; replaceIfImmutable?: boolean },
  ): T;
  /** Creates an object, or fails with `AlreadyExists`. */
  create(body: Body): T;
  /** Replaces an object that was read, or fails with `Conflict` if it has changed since. */
  update(body: Body): T;
  /** Changes an object, by default by a merge patch, in which `null` removes a field. */
  patch(
    name: string,
    patch: object,
    options?: Preconditions & { type?: "merge" | "json" | "strategic" },
  ): T;
  /** Deletes an object, and by default its dependants after it. It need not exist. */
  delete(
    name: string,
    options?: Preconditions & { propagation?: "Background" | "Foreground" | "Orphan" },
  ): void;
  /** Deletes all objects in the namespace that match, children or not. It needs a selector. */
  deleteCollection(options: {
    labelSelector?: string;
    fieldSelector?: string;
    propagation?: "Background" | "Foreground" | "Orphan";
  }): void;
  /** Asks the API server for an object. Unlike a cache read, this subscribes to nothing. */
  liveGet(name: string): T | undefined;
  /** Asks the API server for a list. Unlike a cache read, this subscribes to nothing. */
  liveList(options?: { labelSelector?: string; fieldSelector?: string }): IterableIterator<T>;
}

/** Writes of one kind of a key's children. */
export interface Children<T> extends Api<T> {
  /**
   * Creates a child if there is none with its name, and otherwise gives the existing one unchanged.
   * Either way this call does not prune it. Use it for what must be made only once, such as a
   * password. The body must have a name.
   */
  createOnce(body: Body): T;
  /** Spares a child from this call's pruning, and sends no request. It need not exist. */
  keep(name: string): void;
}

/**
 * Makes requests about a kind. A controller must have declared the `Access`. Without a namespace,
 * or with an empty one, an apply, a create or an update takes the body's, and a list covers all.
 */
export function api<T>(
  kind: Kind<T>,
  namespace?: string,
  subresource?: string,
  options?: { member?: string },
): Api<T> {
  return requests(
    kind,
    { namespace: namespace || undefined, subresource, member: options?.member },
    {},
  );
}

export function children<T>(of: Kind<T>, place: object, parentage: object): Children<T> {
  const target = { apiVersion: of.apiVersion, kind: of.kind, ...place };
  return {
    ...requests(of, place, parentage),
    createOnce: requests(of, place, { ...parentage, once: true }).create,
    keep: (name) => void call(host.keep, { ...target, name }),
  };
}

/** `parentage` goes with applies and creates alone. */
function requests<T>(of: Kind<T>, place: object, parentage: object): Api<T> {
  const kind = { apiVersion: of.apiVersion, kind: of.kind };
  const target = { ...kind, ...place };
  const made = { ...target, ...parentage };
  return {
    apply: (body, options) => {
      const { adopt, replaceIfImmutable: replace, ...rest } = options ?? {};
      const forChild = "child" in parentage ? { adopt, replace } : {};
      return JSON.parse(call(host.apply, { ...rest, ...forChild, ...made }, { ...kind, ...body }));
    },
    create: (body) => JSON.parse(call(host.create, made, { ...kind, ...body })),
    update: (body) => JSON.parse(call(host.update, target, { ...kind, ...body })),
    patch: (name, patch, options) =>
      JSON.parse(call(host.patch, { ...options, ...target, name }, patch)),
    delete: (name, options) => void call(host.delete, { ...options, ...target, name }),
    deleteCollection: (options) => void call(host.deleteCollection, { ...options, ...target }),
    liveGet: (name) => optional(call(host.get, { ...target, name })),
    liveList: (options) => items(host.list, { ...options, ...target }),
  };
}

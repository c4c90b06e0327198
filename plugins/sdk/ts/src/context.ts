// What a reconcile knows about its call, and what it can do for its key.

import * as host from "berth:plugin/runtime@1.1.0";
import { api, type Children, children } from "./api.ts";
import { TerminalError } from "./errors.ts";
import { call, valid } from "./host.ts";
import { log } from "./log.ts";
import { type Fields, isMet, patch } from "./status.ts";
import type { Kind, Metadata } from "./watch.ts";

export interface Request {
  controller: string;
  key: { namespace: string; name: string };
  causes: string[];
  object: { metadata: Metadata; status?: Fields } | null;
  previous: unknown;
  uid: string | null;
  gone: boolean;
  finalizing: boolean;
  cacheBehind: boolean;
  failures: number;
}

/** One call for one key, whose object has the type `T`. */
export interface Context<T = unknown> {
  /** Empty for a cluster-scoped object and for a singleton. */
  readonly namespace: string;
  /** Empty for a singleton. */
  readonly name: string;
  /** The object's, if the key has or had one. */
  readonly uid: string | undefined;
  /** A hint: a correct reconcile does the same work whatever woke it. */
  readonly causes: readonly string[];
  /** How many calls for this key have failed in a row. */
  readonly failures: number;
  /** The caches may not yet show this key's last writes. */
  readonly cacheBehind: boolean;
  /** With `keepsPrevious`, the object as of the key's last success since Berth started. */
  readonly previous: T | undefined;

  /**
   * Writes children of this key, by default in its namespace. The controller must own the kind.
   *
   * Children are labelled with the key, wake it when they change, and can be pruned. Where
   * Kubernetes allows it, they also get an owner reference. An existing object that is not this
   * key's child is left alone, with an `ApiError` whose reason is `NotOwned`. So is a copy of a
   * child, though it has the labels.
   */
  children<Child>(kind: Kind<Child>, namespace?: string): Children<Child>;
  /**
   * Sets fields of the object's status, unless they already have these values. Each replaces the
   * field with its name, and one that is `null` removes it. Those left out or `undefined` stay as
   * they are. The controller must have `writesStatus`.
   */
  setStatus(status: object): void;
  /**
   * Records a Normal event on the object. The reason is one word in UpperCamelCase. Berth merges
   * repeats and limits the rate. An event is never worth failing for, so a refusal is only logged.
   */
  event(reason: string, message: string): void;
  /** As `event`, for something that needs attention. */
  warning(reason: string, message: string): void;
}

/** Whether the key has no live object. A singleton never has one. */
export function isGone(request: Request): boolean {
  return (request.gone && !request.finalizing) || request.object === null;
}

export function context<T>(request: Request, primary?: Kind<T>): Context<T> {
  const { key, causes, failures, cacheBehind } = request;
  const owner = isGone(request) ? undefined : primary;
  // As text, so that a reconcile may change the object's own status and hand it back.
  let latest = JSON.stringify(request.object?.status ?? {});

  return {
    namespace: key.namespace,
    name: key.name,
    uid: request.uid ?? undefined,
    causes,
    failures,
    cacheBehind,
    previous: (request.previous ?? undefined) as T | undefined,

    children(kind, namespace = kind.clusterScoped ? "" : key.namespace) {
      // The garbage collector deletes an object whose owner it cannot find, and it looks only in
      // the object's own namespace and among cluster-scoped objects.
      const beside = !kind.clusterScoped && namespace === key.namespace;
      const ownerReference = (owner && (key.namespace === "" || beside)) || undefined;
      return children(kind, { namespace: namespace || undefined }, { child: true, ownerReference });
    },

    setStatus(status) {
      if (!owner) throw new TerminalError("cannot set a status: this key has no object");
      const [current, wanted] = [JSON.parse(latest), JSON.parse(JSON.stringify(status))];
      if (isMet(current, wanted) && !cacheBehind) return;
      const target = api(owner as Kind<{ status?: Fields }>, key.namespace, "status");
      const written = target.patch(key.name, { status: patch(current, wanted) });
      latest = JSON.stringify(written.status ?? {});
    },

    event: (reason, message) => record("Normal", reason, message),
    warning: (reason, message) => record("Warning", reason, message),
  };
}

function record(type: string, reason: string, message: string): void {
  try {
    call(host.event, { type, reason, message: valid(message) });
  } catch (error) {
    log.warn(`cannot record the event ${reason}`, { error });
  }
}

// What a reconcile knows about its call, and what it can do for its key.

import { setStatus } from "berth:plugin/api@1.4.0";
import { declare } from "berth:plugin/runtime@1.4.0";
import { type Children, children } from "./api.ts";
import { ApiError, TerminalError } from "./errors.ts";
import { call } from "./host.ts";
import { record } from "./report.ts";
import type { Kind } from "./watch.ts";

export interface Request {
  controller: string;
  function: string;
  key: { namespace: string; name: string };
  causes: string[];
  object: unknown;
  previous: unknown;
  parameters: { template: string; value: unknown } | null;
  uid: string | null;
  cacheBehind: boolean;
  failures: number;
}

/**
 * An entry of `status.conditions`. Berth adds its `observedGeneration`, and moves its
 * `lastTransitionTime` when its status changes.
 */
export interface Condition {
  type: string;
  /** `Absent` removes the condition. */
  status: "True" | "False" | "Unknown" | "Absent";
  /** One word in UpperCamelCase. */
  reason?: string;
  message?: string;
}

/** The state of a run-time controller's watches. */
export interface Gate {
  /** They are synced, so that it runs. If not, `reason` says what it waits for. */
  ready: boolean;
  reason: string | null;
}

/** One call for one key, whose object has the type `T`. */
export interface Context<T = unknown> {
  /** The name of the one that is called. */
  readonly controller: string;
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
  children<Child>(
    kind: Kind<Child>,
    namespace?: string,
    options?: { member?: string; ownerReference?: boolean },
  ): Children<Child>;
  /**
   * Sets fields of the object's status, unless they already have these values. Each replaces the
   * field with its name, and one that is `null` removes it. Those left out or `undefined` stay as
   * they are, and so do other conditions than these. The controller must have `writesStatus`.
   */
  setStatus(status: object, conditions?: Condition[]): void;
  /**
   * Starts a controller that one of the plugin's `templates` makes, or keeps it running. It runs
   * until a successful call for this key leaves it out, and this key is called again when its gate
   * opens or closes. The name is a DNS label, unique in the plugin. The settings' `allow.rules`
   * must cover all that the controller needs.
   */
  declare(name: string, template: string, parameters: unknown): Gate;
  /**
   * Records a Normal event on the object. The reason is one word in UpperCamelCase. Berth merges
   * repeats and limits the rate. An event is never worth failing for, so a refusal is only logged.
   */
  event(reason: string, message: string): void;
  /** As `event`, for something that needs attention. */
  warning(reason: string, message: string): void;
}

export function context<T>(
  request: Request,
  declaration: (name: string, template: string, parameters: unknown) => object,
): Context<T> {
  const { key, causes, failures, cacheBehind } = request;
  return {
    controller: request.controller,
    namespace: key.namespace,
    name: key.name,
    uid: request.uid ?? undefined,
    causes,
    failures,
    cacheBehind,
    previous: (request.previous ?? undefined) as T | undefined,

    children(kind, namespace = kind.clusterScoped ? "" : key.namespace, options = {}) {
      const place = { namespace: namespace || undefined, member: options.member };
      return children(kind, place, {
        child: true,
        ownerReferenceIfPossible: options.ownerReference ?? true,
      });
    },

    setStatus(fields, conditions) {
      try {
        call(setStatus, { fields, conditions });
      } catch (error) {
        const isHopeless = error instanceof ApiError && error.reason === "InvalidStatus";
        throw isHopeless ? new TerminalError(error.message) : error;
      }
    },

    declare: (...given) => JSON.parse(call(declare, declaration(...given))),
    event: (reason, message) => record("Normal", reason, message),
    warning: (reason, message) => record("Warning", reason, message),
  };
}

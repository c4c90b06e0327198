// Controllers: what is watched for a function, and what it may write.

import type { Context, Request } from "./context.ts";
import type { Access, Watched } from "./watch.ts";

/**
 * What Berth does after a call that succeeded. `{}`, or nothing, waits until the object, a child
 * or something that the call read changes. From a finalizer, it releases the object.
 */
export interface Result {
  /** Calls the key again after this time, or sooner if something changes. */
  requeueAfterMs?: number;
  /** Deletes the key's children that this call did not apply, create or keep. */
  prune?: boolean;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a function with no `return` must fit
type Outcome = Result | void | Promise<Result | void>;

/**
 * Wakes the keys that a function gives for an object that has changed, both as it was and as it is.
 * Use it only for what no read subscribes to. A template's controller cannot have one.
 */
export interface Mapping<T = unknown> {
  /** It can be neither `optional` nor for `members`. */
  watch: Watched<T>;
  keys(object: T): { namespace?: string; name: string }[];
}

interface Common {
  /** A DNS label. Children are marked with it, so a renamed controller no longer knows them. */
  name: string;
  /** The watches that hold its children. `Context.children` may write those kinds. */
  owns?: Watched[];
  /** Further watches for `cache`. A change wakes the keys that read it. */
  reads?: Watched[];
  /** Further requests through `api`. */
  access?: Access[];
  /** Calls a key once its changes have stopped for `quietMs`, or `longestMs` after the first. */
  debounce?: { quietMs: number; longestMs: number };
  /** Has a key's own writes wake it, as those of others do. */
  wakesOnOwnWrites?: boolean;
}

export interface Singleton extends Common {
  /** Runs once all watches are synced, and again whenever something that it read changes. */
  reconcile: (cx: Context<never>) => Outcome;
}

export interface Controller<T> extends Common {
  primary: Watched<T>;
  /**
   * Runs while the object exists. Once that is being deleted, it runs only if the controller has
   * neither children nor a finalizer.
   */
  reconcile: (cx: Context<T>, object: T) => Outcome;
  /**
   * Holds each object with the finalizer `berth.dev/PLUGIN`. When the object is deleted or leaves
   * the selector, this is called until it succeeds without a requeue.
   */
  finalize?: (cx: Context<T>, object: T) => Outcome;
  /** Names it `berth.dev/PLUGIN.CONTROLLER`, for when several controllers hold one object. */
  ownFinalizer?: boolean;
  /**
   * Handles a key whose object was deleted or left the selector, in place of pruning its children.
   * Deletions while Berth is down can go unseen: use `finalize` for what must happen.
   */
  gone?: (cx: Context<T>, last: T | undefined) => Outcome;
  /** Allows `Context.setStatus`. */
  writesStatus?: boolean;
  /** Fills `Context.previous`. */
  keepsPrevious?: boolean;
  /** Watches whose objects name the keys that they wake. */
  maps?: Mapping[];
}

/** The key of what only the SDK may use. */
export const bound = Symbol("bound");

/** A controller whose type is hidden in its function. */
export interface Bound extends Common {
  primary?: Watched;
  maps?: Mapping[];
  finalizer?: "plugin" | "controller";
  writesStatus?: boolean;
  keepsPrevious?: boolean;
  run: (cx: Context<never>, request: Request) => Outcome;
}

/** What `controller` and `singleton` give. */
export interface AnyController {
  readonly [bound]: Bound;
}

/** A controller with one key and no primary object. */
export function singleton(given: Singleton): AnyController {
  return { [bound]: { ...given, run: (cx) => given.reconcile(cx) } };
}

/** A controller with one key for each object of its primary watch. */
export function controller<T>(given: Controller<T>): AnyController {
  const { reconcile, finalize, gone } = given;

  function run(cx: Context<T>, request: Request): Outcome {
    const object = (request.object ?? undefined) as T;
    if (request.function === "reconcile") return reconcile(cx, object);
    if (request.function === "finalize") return finalize?.(cx, object);
    if (request.function === "gone") return gone ? gone(cx, object) : { prune: true };
  }

  const finalizer = finalize && (given.ownFinalizer ? "controller" : "plugin");
  return { [bound]: { ...given, finalizer, run } };
}

// The plugin as a whole, and its exports.

import * as host from "berth:plugin/runtime@1.1.0";
import type { Request } from "./context.ts";
import { type AnyController, bound } from "./controller.ts";
import { needs } from "./descriptor.ts";
import { ApiError, TerminalError } from "./errors.ts";
import { valid } from "./host.ts";
import { log } from "./log.ts";

/** All that a module does and needs. `berth inspect` shows the version and the description. */
export interface Plugin {
  controllers: AnyController[];
  version?: string;
  description?: string;
  /** Manifests in YAML that the module carries. */
  crds?: string[];
}

/** The config that is being described, which need not be the one in force. */
let described: string | undefined;

/**
 * The `config` and `configFrom` of the plugin's settings. Check it in the function given to
 * {@link definePlugin}: if that throws, the plugin is refused at loading with the message.
 */
export function config(): Record<string, unknown> {
  return JSON.parse(described ?? host.config()) ?? {};
}

/**
 * Gives the module's exports: `export const { plugin, reconciler } = definePlugin(describe)`.
 *
 * The function runs when Berth loads the plugin or its config changes, and at the start of every
 * call. It must be quick, give the same answer for the same {@link config}, and read nothing from
 * the cluster.
 */
export function definePlugin(make: () => Plugin) {
  function describe(text: string): string {
    described = text;
    try {
      const { version, description, crds, controllers } = make();
      const entries = needs(controllers.map((controller) => controller[bound]));
      // A fresh engine costs more than a call.
      return JSON.stringify({ version, description, crds, ...entries, reuse: true });
    } catch (error) {
      // The bindings turn a payload into the error of the result.
      throw { payload: explain(error) };
    } finally {
      described = undefined;
    }
  }

  async function reconcile(text: string): Promise<string> {
    try {
      const request: Request = JSON.parse(text);
      const found = make().controllers.find((it) => it[bound].name === request.controller);
      if (!found) throw new Error(`no controller is named ${request.controller}`);
      const { requeueAfterMs: after, prune } = (await found[bound].run(request)) ?? {};
      if (after === undefined) return JSON.stringify({ result: "done", prune });
      if (!Number.isFinite(after)) throw new RangeError(`requeueAfterMs is ${after}`);
      return JSON.stringify({ result: "requeue", afterMs: Math.max(0, Math.ceil(after)), prune });
    } catch (error) {
      const result = error instanceof TerminalError ? "terminal" : "error";
      return JSON.stringify({ result, message: valid(explain(error)) });
    }
  }

  return { plugin: { describe }, reconciler: { reconcile } };
}

/** The message for an exception. One that is not the SDK's also has its stack logged. */
function explain(error: unknown): string {
  if (error instanceof ApiError || error instanceof TerminalError) return error.message;
  if (error instanceof Error) log.warn("uncaught exception", { error, stack: error.stack });
  return String(error);
}

// The plugin as a whole, and its exports.

import type { Message } from "berth:plugin/http@1.4.0";
import * as host from "berth:plugin/runtime@1.4.0";
import { type AnyWebhook, judge } from "./admission.ts";
import { context, type Request } from "./context.ts";
import { type AnyController, type Bound, bound } from "./controller.ts";
import { type AnyConversion, convertAll, declared } from "./conversion.ts";
import { needs } from "./descriptor.ts";
import { ApiError, TerminalError } from "./errors.ts";
import { valid } from "./host.ts";
import { type Handler, serve } from "./http.ts";
import { log } from "./log.ts";
import { mapAll, remember } from "./mapper.ts";
import type { Access, Rule, Watched } from "./watch.ts";

/** All that a module does and needs. `berth inspect` shows the version and the description. */
export interface Plugin {
  controllers?: AnyController[];
  version?: string;
  description?: string;
  /** Manifests in YAML that the module carries. */
  crds?: string[];
  /** Serves HTTP under `/PLUGIN/`, while all watches are synced. An exception gives a bare 500. */
  handler?: Handler;
  /** These two are those that no controller declares, such as the handler's. */
  watches?: Watched[];
  access?: Access[];
  /** What the API server will demand beyond the requests, such as `bind` on a role. */
  rules?: Rule[];
  /**
   * Lets the first `cache` read of a kind that has no watch start one, and wait for its list. That
   * takes the verbs `list` and `watch`.
   */
  role?: Rule[];
  /**
   * Has one instance serve all calls but those of webhooks, in turn, so that globals last. A trap,
   * a reload or a change of leader loses them, and every key is then called again.
   */
  single?: boolean;
  /** Each makes a controller of the parameters of `Context.declare`, which also gives its name. */
  templates?: Record<string, (parameters: never) => AnyController>;
  /** These two need `allow.webhooks`. */
  webhooks?: AnyWebhook[];
  conversions?: AnyConversion[];
}

/** What {@link definePlugin} was given. */
let defined: (() => Plugin) | undefined;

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
  defined = make;

  function describe(text: string): string {
    described = text;
    try {
      const plugin = make();
      const { version, description, crds, rules, role, single, conversions = [] } = plugin;
      const { entries, mapped } = needsOf(plugin);
      const exported = { handler: plugin.handler && true, mapper: mapped.length > 0 || undefined };
      const about = { version, description, crds, rules, role, single, ...exported };
      const converts = conversions.length > 0 && { conversions: conversions.map(declared) };
      // A fresh engine costs more than a call.
      return JSON.stringify({ ...about, ...entries, ...converts, reuse: true });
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
      const plugin = forCall(make);
      const cx = context<never>(request, (...given) => declaration(plugin, ...given));
      const { requeueAfterMs: after, prune } =
        (await called(plugin, request).run(cx, request)) ?? {};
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

/** entry.ts adds this export, and the next three, to those of the plugin. */
export const handler = {
  async handle(request: Message): Promise<Message> {
    try {
      const found = forCall(defined).handler;
      if (!found) throw new TerminalError("the plugin has no handler");
      return await serve(found, request);
    } catch (error) {
      log.error(`the handler failed: ${valid(explain(error))}`);
      return { head: JSON.stringify({ status: 500 }), body: new Uint8Array() };
    }
  },
};

export const admission = {
  async admit(request: string): Promise<string> {
    try {
      return await judge(forCall(defined).webhooks ?? [], request);
    } catch (error) {
      return JSON.stringify({ result: "error", message: valid(explain(error)) });
    }
  },
};

export const conversion = {
  convert(request: string): string {
    let about = "";
    try {
      return convertAll(defined?.().conversions ?? [], request, (key) => {
        about = key && `${key}: `;
      });
    } catch (error) {
      return JSON.stringify({ error: valid(about + explain(error)) });
    }
  },
};

export const mapper = {
  mapEvents(request: string, objects: string[]): string {
    forCall(defined);
    return mapAll(request, objects, (error) => valid(explain(error)));
  },
};

function needsOf({ controllers = [], webhooks = [], watches, access }: Plugin) {
  return needs(
    controllers.map((controller) => controller[bound]),
    { watches, access, webhooks: webhooks.map((webhook) => webhook[bound]) },
  );
}

/** The plugin, for a call that may read caches. */
function forCall(make: (() => Plugin) | undefined): Plugin {
  const plugin = make?.() ?? {};
  remember(() => needsOf(plugin).mapped);
  return plugin;
}

function called(plugin: Plugin, { controller: name, parameters }: Request): Bound {
  if (parameters) return made(plugin, name, parameters.template, parameters.value);
  const found = plugin.controllers?.find((it) => it[bound].name === name);
  if (!found) throw new Error(`no controller is named ${name}`);
  return found[bound];
}

function made({ templates = {} }: Plugin, name: string, template: string, value: unknown): Bound {
  const make = Object.hasOwn(templates, template) && templates[template];
  if (!make)
    throw new TerminalError(`no template is named ${template}; add it to the plugin's templates`);
  return { ...make(value as never)[bound], name };
}

function declaration(plugin: Plugin, name: string, template: string, value: unknown): object {
  // Its later calls get the parameters back as JSON.
  const parameters = JSON.parse(JSON.stringify({ template, value }));
  return {
    name,
    ...needs([made(plugin, name, template, parameters.value)], { prefix: name }).entries,
    parameters,
  };
}

/** The message for an exception. One that is not the SDK's also has its stack logged. */
function explain(error: unknown): string {
  if (error instanceof ApiError || error instanceof TerminalError) return error.message;
  if (error instanceof Error) log.warn("uncaught exception", { error, stack: error.stack });
  const isOfNode =
    error instanceof ReferenceError && /^(process|require|Buffer|WebSocket) /.test(error.message);
  return isOfNode
    ? `${error} (a plugin has no Node.js, files, sockets or environment)`
    : String(error);
}

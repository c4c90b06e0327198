/**
 * Write Berth plugins: Kubernetes reconcilers that run as WebAssembly.
 *
 * A plugin is `src/plugin.ts`, which exports what {@link definePlugin} gives. Objects are plain
 * JSON values, typed by their {@link Kind}. An exception fails the key with its message. Unless the
 * plugin is `single`, Berth may give later calls to the same instance or to another, so keep
 * nothing in globals that matters. The engine has no environment variables: use {@link config}.
 */

export {
  type AdmissionRequest,
  type AnyWebhook,
  allow,
  deny,
  type Mutator,
  mutator,
  type Validator,
  type Verdict,
  validator,
} from "./admission.ts";
export { type Api, api, type Body, type Children, type Preconditions } from "./api.ts";
export { type Cache, cache, type Member, members } from "./cache.ts";
export type { Condition, Context, Gate } from "./context.ts";
export {
  type AnyController,
  type Controller,
  controller,
  type Mapping,
  type Result,
  type Singleton,
  singleton,
} from "./controller.ts";
export { type AnyConversion, type Conversion, conversion, type Spoke } from "./conversion.ts";
export { ApiError, type StatusCause, TerminalError } from "./errors.ts";
export { type Caller, fetch, type Handler } from "./http.ts";
export { log } from "./log.ts";
export { config, definePlugin, type Plugin } from "./plugin.ts";
export { counter, event, gauge, histogram, type Readiness, readiness, warning } from "./report.ts";
export type { Access, Index, Kind, Metadata, Rule, Watch, Watched } from "./watch.ts";

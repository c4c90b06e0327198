import * as host from "berth:plugin/runtime@1.4.0";

function at(level: string) {
  return (message: string, fields: Record<string, unknown> = {}): void =>
    host.log(level, message, JSON.stringify(fields, readable));
}

/** JSON has no form for these. */
function readable(_name: string, value: unknown): unknown {
  return value instanceof Error || typeof value === "bigint" ? String(value) : value;
}

/** Logs with a level and fields. Berth adds the controller and the key, and filters by `logLevel`. */
export const log = {
  trace: at("trace"),
  debug: at("debug"),
  info: at("info"),
  warn: at("warn"),
  error: at("error"),
};

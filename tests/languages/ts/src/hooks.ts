// Admission webhooks and a conversion.

import {
  type AdmissionRequest,
  allow,
  cache,
  conversion,
  deny,
  type Kind,
  mutator,
  type Plugin,
  TerminalError,
  type Verdict,
  validator,
} from "#berth";
import { configMaps, half } from "./probe.ts";

interface Gadget {
  spec: { do?: string; note?: string; size?: number; parts?: { name: string; count: number }[] };
}

export function admissionPlugin(group: string, namespace: string): Plugin {
  const kind: Kind<Gadget> = { apiVersion: `${group}/v1`, kind: "Gadget" };
  const reads = [configMaps];
  return {
    webhooks: [
      validator({
        name: "check",
        kind,
        operations: ["CREATE", "UPDATE", "DELETE"],
        reads,
        validate,
      }),
      mutator({ name: "fill", kind, reads, mutate }),
      validator({
        name: "options",
        kind,
        subresource: "status",
        operations: ["UPDATE"],
        namespaces: [namespace],
        namespaceSelector: "!skip",
        objectSelector: "guarded=yes",
        matchConditions: [{ name: "has-status", expression: "has(object.status)" }],
        failurePolicy: "Ignore",
        timeoutSeconds: 7,
        validate: () => deny("options"),
      }),
      mutator({
        name: "again",
        kind,
        objectSelector: "again",
        reinvocationPolicy: "IfNeeded",
        mutate() {},
      }),
    ],
  };
}

async function validate(request: AdmissionRequest<Gadget>): Promise<Verdict> {
  const { do: action, note = "" } = request.object.spec;
  if (request.operation === "DELETE") return note === "hold" ? deny("held") : show(request, "-");
  switch (action) {
    case "show":
      return show(request, note);
    case "read": {
      const found = cache(configMaps, request.namespace).get(note);
      return found ? allow({ warnings: [`${found.data.note}`] }) : deny(`no ConfigMap ${note}`);
    }
    case "causes": {
      const causes = [
        { field: "spec.size", message: "too large" },
        { field: "spec.parts", message: note, reason: "FieldValueRequired" },
      ];
      return deny("bad gadget", { causes, warnings: ["think again"] });
    }
    case "error":
      throw new TerminalError(note);
    case "panic":
      throw new RangeError(note);
    default:
      return allow();
  }
}

function show(request: AdmissionRequest<Gadget>, note: string): Verdict {
  const { operation, namespace, name, oldObject, user, dryRun } = request;
  const seen = {
    new: note,
    old: oldObject === undefined ? "-" : oldObject.spec.note,
    user: user.name,
    uid: user.uid,
    groups: user.groups,
    extra: user.extra.scope ?? [],
    dryRun,
  };
  const words = Object.entries(seen).map(([name, value]) => `${name}=${value}`);
  return allow({ warnings: [`${operation} ${namespace}/${name} ${words.join(" ")}`] });
}

function mutate({ operation, namespace, object: { spec } }: AdmissionRequest<Gadget>) {
  if (spec.do === "refuse") return deny(spec.note + half);
  if (spec.do !== "fill") return;
  spec.size ||= 3;
  spec.parts = spec.parts?.filter(({ name }) => name !== "drop") ?? [];
  if (!spec.parts.some(({ name }) => name === "first"))
    spec.parts.unshift({ name: "first", count: 1 });
  const defaults = cache(configMaps, namespace).get("defaults");
  if (defaults) spec.note = defaults.data.note;
  return allow({ warnings: [`filled on ${operation}`] });
}

interface V1 {
  spec: { address: string; bytes: number };
}

interface V2 {
  spec: { host: string; port: number; bytes: number };
}

interface V3 {
  spec: { endpoint: { host: string; port: number }; limit: number };
}

export function conversionPlugin(group: string, optional: boolean): Plugin {
  const v1: Kind<V1> = { apiVersion: `${group}/v1`, kind: "Gizmo" };
  const hub: Kind<V2> = { apiVersion: `${group}/v2`, kind: "Gizmo" };
  const v3: Kind<V3> = { apiVersion: `${group}/v3`, kind: "Gizmo" };
  const gizmos = conversion({
    hub,
    spokes: [
      {
        kind: v1,
        toHub({ spec: { address, bytes } }) {
          const colon = address.lastIndexOf(":");
          if (colon < 0) throw new TerminalError(`no port in ${address}`);
          const port = Number(address.slice(colon + 1));
          return { spec: { host: address.slice(0, colon), port, bytes } };
        },
        fromHub: ({ spec }) => ({
          spec: { address: `${spec.host}:${spec.port}`, bytes: spec.bytes },
        }),
      },
      {
        kind: v3,
        toHub: ({ spec }) => ({ spec: { ...spec.endpoint, bytes: spec.limit } }),
        fromHub: ({ spec: { bytes, ...endpoint } }) => ({ spec: { endpoint, limit: bytes } }),
      },
    ],
    optional,
  });
  return { conversions: [gizmos] };
}

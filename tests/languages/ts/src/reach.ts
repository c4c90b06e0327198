// The calls that reach beyond a key's own objects.

import {
  ApiError,
  api,
  type Context,
  cache,
  controller,
  counter,
  gauge,
  histogram,
  members,
  type Plugin,
  readiness,
  warning,
} from "#berth";
import { configMaps, type Probe, probes, secrets } from "./probe.ts";

const maps = { kind: configMaps, name: "maps" };

export function reachPlugin(namespace: string): Plugin {
  const owns = [secrets, { kind: secrets, members: true }];
  return {
    controllers: [
      controller({ name: "reach", primary: probes, owns, writesStatus: true, reconcile }),
    ],
    async handler(request, { user }) {
      const { pathname, search } = new URL(request.url);
      const found = cache(maps, namespace).get(pathname.replace("/maps/", ""));
      if (!found) throw new Error("a secret");
      const seen = [found.data.note, search.slice(1), request.headers.get("X-Sent"), user?.name];
      const headers = { "X-Seen": seen.join(" ") };
      return new Response(await request.arrayBuffer(), { status: 201, headers });
    },
    watches: [maps],
    access: [{ kind: configMaps, verbs: ["patch"] }],
    rules: [
      {
        apiGroups: [""],
        resources: ["serviceaccounts"],
        verbs: ["impersonate"],
        resourceNames: ["one"],
      },
    ],
    templates: { stamper },
  };
}

function stamper(stamp: string) {
  return controller({
    name: "any",
    primary: { kind: configMaps, labelSelector: "stamp" },
    reconcile: (cx) => void api(configMaps, cx.namespace).patch(cx.name, { data: { stamp } }),
  });
}

async function reconcile(cx: Context, { spec: { do: action, note } }: Probe): Promise<void> {
  switch (action) {
    case "call":
      return cx.setStatus({ called: await call(note).catch(reasonOf) });
    case "report":
      return report(cx, note);
    case "spread":
      return spread(cx, note);
    case "declare":
      return cx.setStatus({ ready: cx.declare("stamps", "stamper", note).ready });
    case "absent": {
      const patch = async () => api(configMaps, cx.namespace).patch(note, {});
      return cx.setStatus({ absent: (await patch().catch(reasonOf)) === "NotFound" });
    }
    default:
      new WebSocket(note);
  }
}

function reasonOf(error: unknown): string {
  return error instanceof ApiError ? error.reason : String(error);
}

async function call(url: string): Promise<string> {
  const response = await fetch(url, {
    method: "POST",
    headers: { "X-Sent": "yes" },
    body: "sent 🦀",
  });
  return `${response.status} ${response.headers.get("Content-Length")} ${await response.text()}`;
}

function report(cx: Context, name: string): void {
  const found = cache(maps, cx.namespace).get(name);
  if (!found) {
    cx.setStatus({}, [
      { type: "Found", status: "False", reason: "Missing", message: name },
      { type: "Waiting", status: "Unknown" },
    ]);
    return;
  }
  warning({ ...configMaps, metadata: found.metadata }, "Seen", cx.name);
  counter("reports_total").add(2);
  gauge("level", "A level.").set(3, { probe: cx.name });
  histogram("delay_seconds").observe(0.5);
  cx.setStatus({ verdict: readiness(found).status }, [
    { type: "Found", status: "True", reason: "Seen", message: name },
    { type: "Waiting", status: "Absent" },
  ]);
}

function spread(cx: Context, note: string): void {
  const secret = (name: string) => ({ metadata: { name }, data: { note } });
  cx.children(secrets, cx.namespace, { ownerReference: false }).apply(secret("lone"));
  const seen: Record<string, unknown> = {};
  for (const { name: member } of members().filter(({ ready }) => ready)) {
    cx.children(secrets, cx.namespace, { member }).apply(secret(member));
    seen[member] = cache(secrets, cx.namespace, { member }).get(member)?.data.note;
  }
  cx.setStatus({ members: seen });
}

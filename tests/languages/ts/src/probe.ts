// The calls that the sample controller does not make.

import {
  ApiError,
  api,
  type Context,
  cache,
  controller,
  type Kind,
  log,
  type Metadata,
  type Plugin,
  type Result,
  singleton,
  TerminalError,
  type Watch,
} from "#berth";

export interface Probe {
  spec: { do: string; note: string };
}

export interface ConfigMap {
  metadata: Metadata;
  data: Record<string, string>;
}

export const probes: Kind<Probe> = { apiVersion: "languages.berth.dev/v1", kind: "Probe" };
export const configMaps: Kind<ConfigMap> = { apiVersion: "v1", kind: "ConfigMap" };
export const secrets: Kind<{ data: Record<string, string> }> = { apiVersion: "v1", kind: "Secret" };
const palette: Watch<ConfigMap> = {
  kind: configMaps,
  name: "palette",
  labelSelector: "set",
  changes: { labels: true, fields: ["data"] },
  indexes: [{ name: "colour", field: "data.colour" }],
};
/** Half of a surrogate pair, as `slice` can leave it. */
export const half = "🦀".slice(0, 1);

export function probePlugin(namespace: string): Plugin {
  const probe = controller({
    name: "probe",
    primary: probes,
    owns: [secrets],
    reads: [palette],
    access: [{ kind: configMaps, verbs: ["create", "patch", "delete", "get", "list"] }],
    writesStatus: true,
    keepsPrevious: true,
    reconcile,
    finalize(cx, { spec }) {
      if (spec.note !== "hold") return {};
      cx.setStatus({ held: true });
      return { requeueAfterMs: 3_600_000 };
    },
    gone(cx, last) {
      if (!last) return;
      api(configMaps, cx.namespace).apply(configMap(`${cx.name}-gone`, { note: last.spec.note }));
    },
  });
  const census = singleton({
    name: "census",
    reads: [probes],
    debounce: { quietMs: 10, longestMs: 100 },
    reconcile() {
      const count = [...cache(probes).list()].length;
      api(configMaps, namespace).apply(configMap("census", { probes: String(count) }));
    },
  });
  return { controllers: [probe, census] };
}

async function reconcile(cx: Context<Probe>, { spec }: Probe): Promise<Result> {
  // The host can still be called after an await.
  await Promise.resolve();
  switch (spec.do) {
    case "read":
      read(cx);
      return {};
    case "write":
      write(cx, spec.note);
      return {};
    case "once":
    case "keep":
    case "apply":
    case "replace":
      return child(cx, spec);
    case "text": {
      const applied = api(configMaps, cx.namespace).apply(configMap("text", { note: spec.note }));
      cx.setStatus({ text: applied.data });
      return {};
    }
    case "previous":
      if (cx.previous && cx.previous.spec.note !== spec.note) {
        cx.setStatus({ previous: cx.previous.spec.note });
      }
      return {};
    case "requeue":
      if (!cx.causes.includes("requeue")) return { requeueAfterMs: 50 };
      cx.setStatus({ requeued: cx.uid });
      return {};
    case "error":
      throw new Error(spec.note);
    case "terminal":
      cx.warning("Failed", spec.note + half);
      throw new TerminalError(spec.note + half);
    default:
      throw spec.note;
  }
}

function read(cx: Context): void {
  const view = cache(palette, cx.namespace);
  let filler = 0;
  for (const { data } of view.list()) filler += data.filler?.length ?? 0;
  cx.setStatus({
    one: view.get("one")?.data ?? null,
    listed: names(view.list({ labelSelector: "set=a" })),
    indexed: names(view.byIndex("colour", "red")),
    filler,
  });
}

function write(cx: Context, note: string): void {
  const maps = api(configMaps, cx.namespace);
  const exists = refusalOf(() => maps.create(configMap("made", { note })));
  if (exists && exists.reason !== "AlreadyExists") throw exists;
  const refusal = refusalOf(() => maps.delete("made", { resourceVersion: "1" }));
  maps.apply(configMap("applied", { a: "1" }));
  maps.patch("applied", { data: { b: "2" } });
  maps.patch("applied", [{ op: "add", path: "/data/c", value: "3" }], { type: "json" });
  maps.delete("doomed", { propagation: "Background" });
  const patched = maps.patch("applied", { data: { d: "4" } }, { type: "strategic" });
  log.warn("wrote it all", { note });
  cx.event("Wrote", note);
  cx.setStatus({
    patched: patched.data,
    made: maps.liveGet("made")?.data,
    deleted: maps.liveGet("doomed") === undefined,
    listed: names(maps.liveList({ fieldSelector: "metadata.name=applied" })),
    refusal: `${refusal?.code} ${refusal?.reason}`,
  });
}

function child(cx: Context, { do: action, note }: Probe["spec"]): Result {
  const children = cx.children(secrets);
  const secret = { metadata: { name: cx.name }, immutable: true, data: { note } };
  let data: object | null = null;
  const error = refusalOf(() => {
    if (action === "once") data = children.createOnce(secret).data;
    else if (action === "keep") children.keep(note);
    else if (action === "apply") data = children.apply(secret).data;
    else data = children.apply(secret, { replaceIfImmutable: true }).data;
  });
  const causes = error?.causes.map(({ reason, field, message }) => [reason, field, message]);
  const refusal = error ? { reason: error.reason, message: error.message, causes } : null;
  cx.setStatus({ child: data, refusal });
  return { prune: !error };
}

function refusalOf(request: () => unknown): ApiError | undefined {
  try {
    request();
    return undefined;
  } catch (error) {
    if (error instanceof ApiError) return error;
    throw error;
  }
}

function configMap(name: string, data: Record<string, string>) {
  return { metadata: { name }, data };
}

function names(objects: Iterable<ConfigMap>): string[] {
  return Array.from(objects, ({ metadata }) => metadata.name);
}

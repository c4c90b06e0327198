// Functions that give keys and index values, updates, a single instance and a role.

import { api, type Context, cache, controller, type Mapping, type Plugin } from "#berth";
import { type ConfigMap, configMaps, type Probe, probes, secrets } from "./probe.ts";

let calls = 0;

export function mappingPlugin(): Plugin {
  const maps: Mapping<ConfigMap> = {
    watch: {
      kind: configMaps,
      indexes: [{ name: "to", values: (it) => [`${it.data.to}`.toUpperCase()] }],
    },
    keys: (it) => [{ namespace: it.metadata.namespace, name: `${it.data.to}` }],
  };
  const mapping = controller({
    name: "mapping",
    primary: probes,
    maps: [maps],
    access: [{ kind: configMaps, verbs: ["update", "deletecollection"] }],
    wakesOnOwnWrites: true,
    writesStatus: true,
    reconcile,
  });
  const role = [{ apiGroups: [""], resources: ["secrets"], verbs: ["list", "watch"] }];
  return { controllers: [mapping], single: true, role };
}

function reconcile(cx: Context, { spec }: Probe): void {
  if (spec.do === "move") move(cx, spec.note);
  if (spec.do === "wait" && cx.causes.includes("dependency")) cx.setStatus({ woken: true });
  if (spec.do === "count") cx.setStatus({ calls: Math.min(++calls, 3) });
  if (spec.do === "start") {
    cx.setStatus({ data: cache(secrets, cx.namespace).get(spec.note)?.data, greeting: "" });
  }
}

function move(cx: Context, name: string): void {
  const maps = cache(configMaps, cx.namespace);
  const found = maps.get(name);
  if (!found || found.data.to === "b") return;
  api(configMaps, cx.namespace).update({ ...found, data: { to: "b" } });
  api(configMaps, cx.namespace).deleteCollection({ labelSelector: "old" });
  const names = (value: string) => Array.from(maps.byIndex("to", value), (it) => it.metadata.name);
  cx.setStatus({ a: names("A"), b: names("B") });
}

// A watch that names its fields.

import { controller, type Plugin } from "#berth";
import { probes } from "./probe.ts";

export function projectingPlugin(): Plugin {
  const projecting = controller({
    name: "projecting",
    primary: { kind: probes, projection: ["spec.do"] },
    writesStatus: true,
    reconcile: (cx, { spec }) => cx.setStatus({ spec }),
  });
  return { controllers: [projecting] };
}

// The sample controller. ../../README.md describes the probes.

import {
  ApiError,
  type Context,
  cache,
  config,
  controller,
  definePlugin,
  type Kind,
  type Result,
  TerminalError,
} from "#berth";
import { admissionPlugin, conversionPlugin } from "./hooks.ts";
import { mappingPlugin } from "./mapping.ts";
import { probePlugin } from "./probe.ts";
import { projectingPlugin } from "./projecting.ts";
import { reachPlugin } from "./reach.ts";

interface Foo {
  spec: { deploymentName: string; replicas?: number };
}

interface Deployment {
  status?: { availableReplicas?: number };
}

const foos: Kind<Foo> = { apiVersion: "samplecontroller.k8s.io/v1alpha1", kind: "Foo" };
const deployments: Kind<Deployment> = { apiVersion: "apps/v1", kind: "Deployment" };

export const { plugin, reconciler } = definePlugin(() => {
  const { probes, reach, admission, namespace, conversion, optional } = config();
  if (typeof admission === "string") return admissionPlugin(admission, String(namespace));
  if (typeof conversion === "string") return conversionPlugin(conversion, optional === true);
  if (config().mapping) return mappingPlugin();
  if (config().projecting) return projectingPlugin();
  if (typeof reach === "string") return reachPlugin(reach);
  if (typeof probes === "string") return probePlugin(probes);
  if (probes !== undefined) throw new Error("probes must name a namespace");
  const owns = [deployments];
  return {
    controllers: [controller({ name: "foo", primary: foos, owns, writesStatus: true, reconcile })],
  };
});

function reconcile(cx: Context, { spec }: Foo): Result {
  // The read subscribes to this name, whoever holds it now.
  const current = cache(deployments, cx.namespace).get(spec.deploymentName);

  try {
    cx.children(deployments).apply(deployment(cx.name, spec));
  } catch (error) {
    if (!(error instanceof ApiError && error.reason === "NotOwned")) throw error;
    const message = `the Deployment ${spec.deploymentName} exists and does not belong to this Foo`;
    cx.warning("ErrResourceExists", message);
    throw new TerminalError(message);
  }

  cx.setStatus({ availableReplicas: current?.status?.availableReplicas ?? 0 });
  // Pruning removes the old Deployment when `deploymentName` changes.
  return { prune: true };
}

function deployment(owner: string, spec: Foo["spec"]) {
  const labels = { app: "nginx", controller: owner };
  return {
    metadata: { name: spec.deploymentName },
    spec: {
      replicas: spec.replicas ?? 1,
      selector: { matchLabels: labels },
      template: {
        metadata: { labels },
        spec: { containers: [{ name: "nginx", image: "nginx:latest" }] },
      },
    },
  };
}

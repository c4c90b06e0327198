// Keeps a ConfigMap with a message for each Greeting.

import { type Context, controller, definePlugin, type Kind } from "#berth";

// A type needs only the fields that the plugin reads.
interface Greeting {
  spec: { name: string };
}

const greetings: Kind<Greeting> = { apiVersion: "example.com/v1", kind: "Greeting" };
const configMaps: Kind = { apiVersion: "v1", kind: "ConfigMap" };

// Says what the plugin watches and writes. Berth refuses everything else.
export const { plugin, reconciler } = definePlugin(() => ({
  version: "0.1.0",
  controllers: [
    controller({
      name: "greeting",
      primary: greetings,
      owns: [configMaps],
      writesStatus: true,
      reconcile,
    }),
  ],
}));

/** Runs when a Greeting or its ConfigMap changes. */
function reconcile(cx: Context, greeting: Greeting): void {
  const message = `Hello, ${greeting.spec.name}!`;
  cx.children(configMaps).apply({ metadata: { name: cx.name }, data: { message } });
  cx.setStatus({ message });
}

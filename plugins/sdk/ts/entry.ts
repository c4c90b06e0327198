// What `berth build` hands to jco: the plugin's own exports, and that of its handler.

import "./src/globals.ts";

export * from "../src/plugin.ts";
export { handler } from "./src/plugin.ts";

// What `berth build` hands to jco: the plugin's own exports, and those of its handler and webhooks.

import "./src/globals.ts";

export * from "../src/plugin.ts";
export { admission, conversion, handler } from "./src/plugin.ts";

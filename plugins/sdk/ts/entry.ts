// What `berth build` hands to jco: the plugin's own exports, and those that the SDK adds.

import "./src/globals.ts";

export * from "../src/plugin.ts";
export { admission, conversion, handler, mapper } from "./src/plugin.ts";

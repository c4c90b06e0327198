// Runs before the plugin and its dependencies, which may keep what they find.

import { fetch } from "./http.ts";

globalThis.fetch = fetch;

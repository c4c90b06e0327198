// The watches that a plugin declares. Run it with `node --test`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { needs } from "../src/descriptor.ts";

const pods = { apiVersion: "v1", kind: "Pod" };

test("watches that differ in their projection stay apart", () => {
  const given = [undefined, ["a"], ["b"], ["a"], []];
  const watches = [pods, ...given.map((projection) => ({ kind: pods, projection }))];
  assert.deepEqual(JSON.parse(JSON.stringify(needs([], { watches }).entries)).watches, [
    { name: "pod", ...pods },
    { name: "pod-2", ...pods, projection: ["a"] },
    { name: "pod-3", ...pods, projection: ["b"] },
    { name: "pod-4", ...pods, projection: [] },
  ]);
});

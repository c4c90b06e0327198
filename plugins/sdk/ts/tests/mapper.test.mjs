// Keys and index values that functions give. Run it with `node --test`.

import assert from "node:assert/strict";
import { registerHooks } from "node:module";
import { test } from "node:test";

// The host's imports do nothing here, but that every index holds two objects.
const functions = ["log", "send", "errorDetails", "setStatus", "declare"];
const page = JSON.stringify({ items: ['{"size":"1"}', '{"size":"12"}'] });
const stub = `${functions.map((name) => `export function ${name}() {}`).join("")}
  export const byIndex = () => (${page});`;
registerHooks({
  resolve: (name, context, next) =>
    next(name.startsWith("berth:") ? `data:text/javascript,${stub}` : name, context),
});
const berth = await import("../src/index.ts");
const { mapper } = await import("../src/plugin.ts");

const widgets = { apiVersion: "example.com/v1", kind: "Widget" };
const pods = { apiVersion: "v1", kind: "Pod" };
const role = [{ apiGroups: [""], resources: ["nodes"], verbs: ["list"] }];

// Each widget is indexed by its size, and wakes the key that is named so.
const { plugin } = berth.definePlugin(() => {
  const sized = { kind: widgets, indexes: [{ name: "size", values: (it) => [it.size.trim()] }] };
  const maps = [{ watch: sized, keys: (it) => [{ namespace: "a", name: it.size.trim() }] }];
  const given = { name: "pods", primary: pods, reads: [sized], maps, wakesOnOwnWrites: true };
  return { controllers: [berth.controller(given)], single: true, role };
});

function mapped(leading) {
  const events = [
    { watch: "widget.example.com", cause: "added", object: 2, previous: null },
    { watch: "widget.example.com", cause: "modified", object: 1, previous: 0 },
  ];
  const objects = ['{"size":"1"}', '{"size":"2"}', "{}"];
  return JSON.parse(mapper.mapEvents(JSON.stringify({ leading, events }), objects));
}

test("a watch that is read and mapped is declared once", () => {
  const indexes = [{ name: "size", mapped: true }];
  assert.deepEqual(JSON.parse(plugin.describe("{}")), {
    watches: [
      { name: "pod", ...pods },
      { name: "widget.example.com", ...widgets, mapped: true, indexes },
    ],
    controllers: [{ name: "pods", primary: "pod", wakeOnOwnWrites: true }],
    writes: [],
    role,
    mapper: true,
    single: true,
    reuse: true,
  });
});

test("both sides of a change are mapped, and an odd object fails alone", () => {
  const [leader, standby] = [mapped(true), mapped(false)];
  const key = (name) => ({ event: 1, controller: "pods", namespace: "a", name });
  assert.deepEqual([leader.keys, standby.keys], [[key("1"), key("2")], []]);
  assert.deepEqual(standby.indexes, [{ event: 1, index: "size", values: ["2"] }]);
  assert.deepEqual(
    standby.errors.map((it) => it.event),
    [0],
  );
});

test("a look-up drops the candidates that lack the value", () => {
  mapped(true);
  assert.deepEqual([...berth.cache(widgets).byIndex("size", "1")], [{ size: "1" }]);
  assert.equal([...berth.cache(pods).byIndex("size", "1")].length, 2);
});

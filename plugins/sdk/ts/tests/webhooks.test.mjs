// Admission and conversion, from the host's request to the answer. Run it with `node --test`.

import assert from "node:assert/strict";
import { registerHooks } from "node:module";
import { test } from "node:test";

// The host's imports do nothing here.
const functions = ["log", "send", "errorDetails", "setStatus", "declare"];
const stub = functions.map((name) => `export function ${name}() {}`).join("");
registerHooks({
  resolve: (name, context, next) =>
    next(name.startsWith("berth:") ? `data:text/javascript,${stub}` : name, context),
});
const berth = await import("../src/index.ts");
const { admission, conversion } = await import("../src/plugin.ts");

const [v1, v2, v3] = [1, 2, 3].map((it) => ({ apiVersion: `example.com/v${it}`, kind: "Widget" }));
const pods = { apiVersion: "v1", kind: "Pod" };
/** The first two round to one number, and the third rounds to beyond an int64. */
const large = ["9007199254740993", "9007199254740992", "9223372036854775807", "-9007199254740993"];
const raw = large.map(JSON.rawJSON);

function described(plugin) {
  return JSON.parse(berth.definePlugin(() => plugin).plugin.describe("{}"));
}

function admitted(make, run, fields = {}) {
  const webhook = make({ name: "a", kind: v1, validate: run, mutate: run });
  berth.definePlugin(() => ({ webhooks: [webhook] }));
  const request = { webhook: "a", operation: "CREATE", object: { spec: raw }, oldObject: null };
  return admission.admit(JSON.stringify({ ...request, ...fields }));
}

function converted(spokes, { apiVersion }, ...objects) {
  const other = berth.conversion({ hub: { ...v2, apiVersion: "other.com/v2" }, spokes: [] });
  berth.definePlugin(() => ({ conversions: [other, berth.conversion({ hub: v2, spokes })] }));
  return conversion.convert(JSON.stringify({ kind: "Widget", apiVersion, objects }));
}

test("a plugin without webhooks names none", () => {
  assert.deepEqual(Object.keys(described({})), ["watches", "controllers", "writes", "reuse"]);
});

test("reads share the watches of controllers", () => {
  const chosen = { kind: pods, labelSelector: "a" };
  const { webhooks } = described({
    controllers: [berth.controller({ name: "c", primary: pods, reconcile() {} })],
    webhooks: [
      berth.validator({ name: "a", kind: v1, reads: [chosen, pods, chosen], validate() {} }),
    ],
  });
  assert.deepEqual(webhooks, [{ name: "a", type: "validating", ...v1, reads: ["pod-2", "pod"] }]);
});

test("a spoke of another kind is refused", () => {
  const conversions = [berth.conversion({ hub: v2, spokes: [{ kind: pods }] })];
  assert.throws(() => described({ conversions }), { payload: /Widget has a spoke of Pod/ });
});

test("only a mutator that allows and changes sends the object, with all its digits", async () => {
  const change = ({ object }) => void object.spec.reverse();
  const [before, after] = [large, large.toReversed()].map((it) => `{"spec":[${it}]}`);
  const changed = `{"result":"allow","object":${after},"unchanged":${before}}`;
  assert.equal(await admitted(berth.mutator, change), changed);
  assert.equal(await admitted(berth.validator, change), '{"result":"allow"}');
  assert.equal(await admitted(berth.mutator, () => {}), '{"result":"allow"}');
  const denied = await admitted(berth.mutator, (request) => change(request) ?? berth.deny("no"));
  assert.equal(denied, '{"result":"deny","message":"no"}');
});

test("large integers in the object and the old one are equal only if their digits are", async () => {
  const compare = ({ object, oldObject }) =>
    berth.deny(`${object.spec.map((it) => it === oldObject.spec)}`);
  const answer = await admitted(berth.validator, compare, { oldObject: { spec: raw[1] } });
  assert.equal(JSON.parse(answer).message, "false,true,false,false");
});

test("a mistake is an error and never allows", async () => {
  const mistakes = [
    () => false,
    () => null,
    () => ({ deny: "no" }),
    ({ object }) => object,
    ({ object }) => object.status.phase,
    () => Promise.reject(new Error("late")),
    (request) => void Object.assign(request, { object: undefined }),
  ];
  for (const mistake of mistakes) {
    assert.equal(JSON.parse(await admitted(berth.mutator, mistake)).result, "error", `${mistake}`);
  }
});

test("a conversion keeps the digits of integers that it copies", () => {
  const spokes = [
    { kind: v1, toHub: ({ spec }) => ({ spec: spec.toReversed() }) },
    { kind: v3, fromHub: ({ spec }) => ({ spec: [...spec, 1.5] }) },
  ];
  const run = Array.from({ length: 20_000 }, (_, at) => `${2n ** 62n + BigInt(at)}`);
  for (const digits of [large, run]) {
    const answer = converted(spokes, v3, { ...v1, spec: digits.map(JSON.rawJSON) });
    assert.ok(answer.includes(`"spec":[${digits.toReversed()},1.5]`));
  }
});

test("fields are carried into the hub and out of it", () => {
  const seen = [];
  function toHub(widget) {
    delete widget.status;
    const metadata = { labels: { old: null }, annotations: { saved: "1" } };
    return { metadata, spec: 2, status: undefined, old: null };
  }
  function fromHub(widget) {
    seen.push(widget);
    return { metadata: { annotations: { more: "2" } }, spec: 3 };
  }
  const spokes = [
    { kind: v1, toHub },
    { kind: v3, fromHub },
  ];
  const source = {
    ...v1,
    metadata: { name: "w", labels: { old: "" } },
    spec: 1,
    status: 1,
    old: 1,
  };
  const { objects } = JSON.parse(converted(spokes, v3, source));
  const hub = { ...v2, metadata: { name: "w", annotations: { saved: "1" } }, spec: 2, status: 1 };
  assert.deepEqual(seen, [hub]);
  const metadata = { name: "w", labels: { old: null }, annotations: { saved: "1", more: "2" } };
  assert.deepEqual(objects, [{ ...hub, metadata, spec: 3, old: null }]);
});

test("a conversion that gives no object fails, and names its input", () => {
  const source = { ...v1, metadata: { namespace: "n", name: "w" } };
  for (const [toHub, type] of [
    [() => {}, "Undefined"],
    [async () => ({}), "Promise"],
  ]) {
    const error = `n/w: TypeError: the result of toHub must be an object, not ${type}`;
    assert.deepEqual(JSON.parse(converted([{ kind: v1, toHub }], v2, source)), { error });
  }
});

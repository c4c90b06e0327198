import { type Fields, isMet, patch } from "./status.ts";

let state = 2;

function below(limit: number): number {
  state = (state * 48271) % 2147483647;
  return state % limit;
}

function anyFields(depth: number, nulls: boolean): Fields {
  const leaves = [0, 1, [0], [1], ...(nulls ? [null] : [])];
  const value = () =>
    depth > 0 && below(2) ? anyFields(depth - 1, nulls) : leaves[below(leaves.length)];
  const names = ["a", "b", "constructor"].filter(() => below(2));
  return Object.fromEntries(names.map((name) => [name, value()]));
}

/** RFC 7386, with names sorted. */
function merge(target: unknown, change: unknown): unknown {
  const isMap = (value: unknown) => value && typeof value === "object" && !Array.isArray(value);
  if (!isMap(change)) return change;
  const merged = new Map(isMap(target) ? Object.entries(target as Fields) : []);
  for (const [name, value] of Object.entries(change as Fields)) {
    if (value === null) merged.delete(name);
    else merged.set(name, merge(merged.get(name), value));
  }
  return Object.fromEntries([...merged].sort());
}

// A status is skipped exactly when it would change nothing.
for (let round = 0; round < 5000; round++) {
  const [before, wanted] = [anyFields(2, false), anyFields(2, true)];
  const after = merge(before, patch(before, wanted)) as Fields;
  const unchanged = JSON.stringify(before) === JSON.stringify(after);
  if (!isMet(after, wanted) || isMet(before, wanted) !== unchanged) {
    throw new Error(JSON.stringify({ before, wanted, after }));
  }
}

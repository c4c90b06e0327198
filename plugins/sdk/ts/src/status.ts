// Compares a wanted status with the one that an object has. The API server drops nulls, so here a
// field that is `null` equals one that is absent.

export type Fields = Record<string, unknown>;

function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A key of a user's map may well be `constructor`. */
function field(fields: Fields, name: string): unknown {
  return Object.hasOwn(fields, name) ? fields[name] : null;
}

/** Whether every wanted field already has its value. */
export function isMet(current: Fields, wanted: Fields): boolean {
  return Object.entries(wanted).every(([name, value]) => same(field(current, name), value));
}

function same(current: unknown, wanted: unknown): boolean {
  if (isFields(current) && isFields(wanted)) {
    const names = Object.keys({ ...current, ...wanted });
    return names.every((name) => same(field(current, name), field(wanted, name)));
  }
  if (Array.isArray(current) && Array.isArray(wanted)) {
    return current.length === wanted.length && current.every((item, at) => same(item, wanted[at]));
  }
  return current === wanted;
}

/** The merge patch that replaces each wanted field whole. */
export function patch(current: Fields, wanted: Fields): Fields {
  return Object.fromEntries(
    Object.entries(wanted).map(([name, value]) => [name, replacing(field(current, name), value)]),
  );
}

function replacing(current: unknown, wanted: unknown): unknown {
  if (!isFields(current) || !isFields(wanted)) return wanted;
  const removals = Object.fromEntries(Object.keys(current).map((name) => [name, null]));
  return { ...removals, ...patch(current, wanted) };
}

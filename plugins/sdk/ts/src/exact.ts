// JSON whose large integers survive a trip through JavaScript's numbers.

/** What the engine has beyond ES2023. */
const json = JSON as unknown as {
  parse(text: string, revive: (key: string, value: unknown, of: Source) => unknown): unknown;
  rawJSON(text: string): unknown;
};
type Source = { source: string };

/**
 * Decodes the text, and gives an encoder for what is made of it. Each integer beyond 2^53 becomes
 * a nearby number that no other one has, and the encoder writes that with the integer's digits.
 */
export function decode<T>(text: string): [T, (value: unknown) => string] {
  if (!/\d{16}/.test(text)) return [JSON.parse(text), (value) => JSON.stringify(value)];
  const numbers = new Map<string, number>();
  const digits = new Map<unknown, string>();

  function revive(_key: string, value: unknown, { source }: Source): unknown {
    const isLarge = Number.isInteger(value) && !Number.isSafeInteger(value);
    if (!isLarge || !/^-?\d+$/.test(source)) return value;
    let number = numbers.get(source) ?? (value as number);
    // A step that grows with the count keeps a run of integers from taking quadratic time.
    while ((digits.get(number) ?? source) !== source) number *= 1 + digits.size * Number.EPSILON;
    numbers.set(source, number);
    digits.set(number, source);
    return number;
  }

  function restore(_key: string, value: unknown): unknown {
    const source = digits.get(value);
    return source === undefined ? value : json.rawJSON(source);
  }

  return [json.parse(text, revive) as T, (value) => JSON.stringify(value, restore)];
}

/** The value, if it is one that JSON writes as an object with its fields. */
export function asObject(value: unknown, what: string): object {
  const type = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (type !== "Object") throw new TypeError(`${what} must be an object, not ${type}`);
  return value as object;
}

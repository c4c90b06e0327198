// Turning events into keys and index values.

import type { Mapped } from "./descriptor.ts";

interface Request {
  leading: boolean;
  events: { watch: string; cause: string; object: number; previous: number | null }[];
}

/** Gives the mapped watches of this call's plugin. */
let current: () => Mapped[] = () => [];

/** `find` is called only if the call needs them, and then once. */
export function remember(find: () => Mapped[]): void {
  current = () => {
    const found = find();
    current = () => found;
    return found;
  };
}

/** The function of an index of the watch that `isRead`, if it has one. */
export function indexFunction(isRead: (watch: Mapped) => boolean, name: string) {
  const index = current()
    .find(isRead)
    ?.watch.indexes?.find((it) => it.name === name);
  return index && "values" in index ? index.values : undefined;
}

export function mapAll(
  text: string,
  objects: string[],
  explain: (error: unknown) => string,
): string {
  const { leading, events }: Request = JSON.parse(text);
  const answer = { keys: [] as object[], indexes: [] as object[], errors: [] as object[] };
  for (const [event, { watch, cause, object, previous }] of events.entries()) {
    const attempt = (side: number, step: (object: unknown) => void) => {
      try {
        step(JSON.parse(objects[side] as string));
      } catch (error) {
        answer.errors.push({ event, message: explain(error) });
      }
    };
    const mapped = current().find((it) => it.name === watch);
    for (const index of mapped?.watch.indexes ?? []) {
      if (cause === "deleted" || !("values" in index)) continue;
      attempt(object, (it) =>
        answer.indexes.push({ event, index: index.name, values: index.values(it) }),
      );
    }
    for (const { controller, mapping } of (leading && mapped?.maps) || []) {
      for (const side of previous === null ? [object] : [previous, object]) {
        attempt(side, (it) => {
          for (const { namespace, name } of mapping.keys(it)) {
            answer.keys.push({ event, controller, namespace, name });
          }
        });
      }
    }
  }
  return JSON.stringify(answer);
}

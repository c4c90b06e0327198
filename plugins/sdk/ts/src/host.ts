// Calls to the host, in JSON.

import { errorDetails } from "berth:plugin/api@1.4.0";
import { ApiError } from "./errors.ts";

type Refusal = { payload?: { code: number; reason: string; message: string } };

/** Calls an import with these values encoded. Fields that are `undefined` are left out. */
export function call<R>(imported: (...texts: string[]) => R, ...values: unknown[]): R {
  const texts = values.map((value) => JSON.stringify(value));
  return refusing(() => imported(...texts));
}

/** Turns an import's error into an `ApiError`. */
export function refusing<R>(imported: () => R): R {
  try {
    return imported();
  } catch (error) {
    const refusal = (error as Refusal).payload;
    if (!refusal) throw error;
    const { causes } = JSON.parse(errorDetails());
    throw new ApiError(refusal.code, refusal.reason, refusal.message, causes);
  }
}

/** Replaces lone surrogates, such as `slice` can leave. The host refuses JSON that has one. */
export function valid(text: string): string {
  return text.replace(/\p{Surrogate}/gu, "\uFFFD");
}

export function optional<T>(text: string | undefined): T | undefined {
  return text === undefined ? undefined : JSON.parse(text);
}

/** Calls an import that gives pages, and holds one at a time. */
export function* items<T>(
  imported: (query: string) => { items: string[]; next?: string },
  query: object,
): Generator<T, undefined> {
  let next: string | undefined;
  do {
    const page = call(imported, { ...query, continue: next });
    for (const item of page.items) yield JSON.parse(item);
    next = page.next;
  } while (next !== undefined);
}

// Admission webhooks: functions that judge a request before the API server stores it.

import { bound } from "./controller.ts";
import { asObject, decode } from "./exact.ts";
import { valid } from "./host.ts";
import type { Kind, Watched } from "./watch.ts";

/** A request to the API server, about an object of the type `T`. */
export interface AdmissionRequest<T> {
  readonly operation: "CREATE" | "UPDATE" | "DELETE";
  /** Empty for a cluster-scoped kind. */
  readonly namespace: string;
  /** Empty if it is yet to be generated. */
  readonly name: string;
  /** The object as it would be stored. For `DELETE`, the one that would be deleted. */
  object: T;
  /** The object as it is stored. There is none for `CREATE`. */
  readonly oldObject: T | undefined;
  readonly user: {
    name: string;
    uid: string;
    groups: string[];
    extra: Record<string, string[]>;
  };
  /** The request will not be stored. */
  readonly dryRun: boolean;
}

/** What `allow` and `deny` give. */
export interface Verdict {
  readonly [bound]: { result: "allow" | "deny" };
}

/** Lets the request go on, and shows the user the warnings. Returning nothing allows too. */
export function allow({ warnings }: { warnings?: readonly string[] } = {}): Verdict {
  const answer = { result: "allow" as const, warnings: warnings?.map(valid) };
  return { [bound]: answer };
}

/** Refuses the request. The user is shown all of this. */
export function deny(
  message: string,
  details: {
    /** The fields at fault. The default `reason` is `FieldValueInvalid`. */
    causes?: readonly { field: string; message: string; reason?: string }[];
    warnings?: readonly string[];
  } = {},
): Verdict {
  const causes = details.causes?.map(({ field, message, reason }) => ({
    field: valid(field),
    message: valid(message),
    reason: reason || undefined,
  }));
  const warnings = details.warnings?.map(valid);
  const answer = { result: "deny" as const, message: valid(message), causes, warnings };
  return { [bound]: answer };
}

// biome-ignore lint/suspicious/noConfusingVoidType: a function with no `return` must fit
type Outcome = Verdict | void | Promise<Verdict | void>;

interface Common<T> {
  /** A DNS label, unique among the plugin's webhooks. */
  name: string;
  /** The API server converts each object to this version first. */
  kind: Kind<T>;
  /** The watches for `cache`. The webhook waits for these, and can read no others. */
  reads?: Watched[];
  /** Makes it get the requests for that subresource alone. */
  subresource?: string;
  /** By default, all that the settings allow. Berth refuses an empty list. */
  namespaces?: string[];
  /** These two are label selectors, as kubectl takes them. */
  namespaceSelector?: string;
  objectSelector?: string;
  /** It gets only the requests for which all these expressions in CEL are true. */
  matchConditions?: { name: string; expression: string }[];
  /** What becomes of a request if the function throws or cannot be called. By default, `Fail`. */
  failurePolicy?: "Fail" | "Ignore";
  /** From 1 to 30. By default, 10. */
  timeoutSeconds?: number;
}

export interface Validator<T> extends Common<T> {
  validate: (request: AdmissionRequest<T>) => Outcome;
  /** By default, the first two. */
  operations?: ("CREATE" | "UPDATE" | "DELETE")[];
}

export interface Mutator<T> extends Common<T> {
  /** Changes `request.object` in place. */
  mutate: (request: AdmissionRequest<T>) => Outcome;
  /** By default, both. */
  operations?: ("CREATE" | "UPDATE")[];
  /** `IfNeeded` calls it again if a later webhook changes the object. By default, `Never`. */
  reinvocationPolicy?: "Never" | "IfNeeded";
}

/** A webhook whose type is hidden in its function. */
export interface BoundWebhook extends Common<unknown> {
  type: "validating" | "mutating";
  run: (request: AdmissionRequest<never>) => Outcome;
}

/** What `validator` and `mutator` give. */
export interface AnyWebhook {
  readonly [bound]: BoundWebhook;
}

/** A webhook that allows or denies requests. It may read, and may not write. */
export function validator<T>({ validate, ...options }: Validator<T>): AnyWebhook {
  return { [bound]: { ...options, type: "validating", run: validate } };
}

/** A webhook that may also change the object. It runs before validators. */
export function mutator<T>({ mutate, ...options }: Mutator<T>): AnyWebhook {
  return { [bound]: { ...options, type: "mutating", run: mutate } };
}

/** Calls the function that the request is for, and gives the answer for the host. */
export async function judge(webhooks: AnyWebhook[], text: string): Promise<string> {
  const [{ webhook: name, ...sent }, encode] = decode<
    AdmissionRequest<never> & { webhook: string }
  >(text);
  const webhook = webhooks.find((it) => it[bound].name === name)?.[bound];
  if (!webhook) throw new Error(`no webhook is named ${name}`);
  const oldObject = sent.oldObject ?? undefined;
  const request = { ...sent, object: (sent.object ?? oldObject) as never, oldObject };

  const before = webhook.type === "mutating" && encode(request.object);
  const verdict = await webhook.run(request);
  const answer = (verdict === undefined ? allow() : verdict)?.[bound];
  if (!answer?.result) throw new TypeError("a webhook returns allow(), deny() or nothing");
  const head = JSON.stringify(answer);
  if (!before || answer.result === "deny") return head;
  const after = encode(asObject(request.object, "request.object"));
  // Both are written by one encoder, so they differ only where the function made a change.
  return after === before ? head : `${head.slice(0, -1)},"object":${after},"unchanged":${before}}`;
}

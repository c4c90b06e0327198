// Conversions between the versions of a custom kind, by way of one of them: the hub.

import { bound } from "./controller.ts";
import { asObject, decode } from "./exact.ts";
import type { Kind } from "./watch.ts";

/**
 * A version other than the hub, and the functions between the two.
 *
 * A top-level field that a function leaves out, such as `status`, is carried over, and `null`
 * removes it. The same goes for each label and annotation. Berth sets `apiVersion`, and keeps the
 * rest of `metadata`. An integer beyond 2^53 keeps its digits if it is only copied.
 */
export interface Spoke<T, Hub> {
  kind: Kind<T>;
  toHub: (object: T) => Hub;
  fromHub: (object: Hub) => T;
}

export interface Conversion<Hub, Spokes extends unknown[]> {
  hub: Kind<Hub>;
  spokes: { [At in keyof Spokes]: Spoke<Spokes[At], NoInfer<Hub>> };
  /** Lets the plugin run, without this, where webhooks are not granted or not served. */
  optional?: boolean;
}

type Bound = Conversion<unknown, unknown[]>;

/** What `conversion` gives. */
export interface AnyConversion {
  readonly [bound]: Bound;
}

/** Converts the objects of one CRD. Its functions can read nothing from the cluster. */
export function conversion<Hub, Spokes extends unknown[] | []>(
  given: Conversion<Hub, Spokes>,
): AnyConversion {
  return { [bound]: given as unknown as Bound };
}

/** Its entry in the descriptor. */
export function declared({ [bound]: { hub, spokes, optional } }: AnyConversion) {
  const kinds = [hub, ...spokes.map((spoke) => spoke.kind)];
  const other = kinds.find(({ kind }) => kind !== hub.kind);
  if (other) throw new Error(`the conversion of ${hub.kind} has a spoke of ${other.kind}`);
  const apiVersions = kinds.map(({ apiVersion }) => apiVersion);
  return { apiVersions, kind: hub.kind, resource: hub.resource, optional };
}

interface Resource {
  apiVersion?: string;
  metadata?: { namespace?: string; name?: string; labels?: object; annotations?: object };
}

/**
 * Calls the functions that the request is for, and gives the answer for the host. `begin` is told
 * the namespace and name of each object before its turn.
 */
export function convertAll(
  conversions: AnyConversion[],
  text: string,
  begin: (key: string) => void,
): string {
  const [{ kind, apiVersion, objects }, encodeSent] = decode<{
    kind: string;
    apiVersion: string;
    objects: unknown[];
  }>(text);
  const found = conversions.find((it) => {
    const entry = declared(it);
    return entry.kind === kind && entry.apiVersions.includes(apiVersion);
  });
  if (!found) throw new Error(`nothing converts ${kind} to ${apiVersion}`);
  const results = objects.map((object) => {
    // Decoded alone, so that its numbers do not depend on what else is in the list.
    const [source, encode] = decode<Resource>(encodeSent(object));
    begin([source.metadata?.namespace, source.metadata?.name].filter(Boolean).join("/"));
    return encode(converted(found[bound], source, apiVersion));
  });
  return `{"objects":[${results.join()}]}`;
}

function converted({ hub, spokes }: Bound, source: Resource, wanted: string): Resource {
  function call(way: "toHub" | "fromHub", version: string | undefined, object: Resource): Resource {
    const spoke = spokes.find(({ kind }) => kind.apiVersion === version);
    if (!spoke) throw new Error(`the conversion of ${hub.kind} has no version ${version}`);
    return asObject(spoke[way](object), `the result of ${way}`);
  }

  if (source.apiVersion === hub.apiVersion) return call("fromHub", wanted, source);
  if (wanted === hub.apiVersion) return call("toHub", source.apiVersion, source);
  // The host never sees the hub's form, so it cannot carry fields into it or out of it.
  const changes = call("toHub", source.apiVersion, copy(source));
  const middle = { ...overlaid(source, changes), apiVersion: hub.apiVersion };
  return overlaid(middle, call("fromHub", wanted, withoutRemoved(middle)));
}

/** Without the fields that are `undefined`. */
function copy(object: Resource): Resource {
  return JSON.parse(JSON.stringify(object));
}

function overlaid(under: Resource, changes: Resource): Resource {
  const over = copy(changes);
  const labels = { ...under.metadata?.labels, ...over.metadata?.labels };
  const annotations = { ...under.metadata?.annotations, ...over.metadata?.annotations };
  const metadata = { ...under.metadata, ...over.metadata, labels, annotations };
  return { ...under, ...over, metadata };
}

/** A copy as the API server would send it. */
function withoutRemoved({ metadata, ...rest }: Resource): Resource {
  function present(fields: object = {}): object | undefined {
    const entries = Object.entries(fields).filter(([, value]) => value !== null);
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  }

  const maps = { labels: present(metadata?.labels), annotations: present(metadata?.annotations) };
  return copy({ ...present(rest), metadata: { ...metadata, ...maps } });
}

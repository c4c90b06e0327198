// Derives the watches and writes that a plugin needs, in the form that the host takes.

import type { BoundWebhook } from "./admission.ts";
import type { Bound, Mapping } from "./controller.ts";
import { type Access, asWatch, type Kind, type Watch, type Watched } from "./watch.ts";

/** The same text for equal values, in whatever order their fields were written. */
function identity(value: unknown): string {
  return JSON.stringify(value, (_name, part) =>
    part?.constructor === Object
      ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1)))
      : part,
  );
}

/** A watch under its final name, and the functions that its events go to. */
export interface Mapped {
  name: string;
  watch: Watch;
  maps: { controller: string; mapping: Mapping }[];
}

/** `prefix` keeps a declaration's watch names apart from the descriptor's and from each other's. */
export function needs(
  controllers: Bound[],
  {
    watches: more = [],
    access = [],
    webhooks,
    prefix = "",
  }: { watches?: Watched[]; access?: Access[]; webhooks?: BoundWebhook[]; prefix?: string },
): { entries: object; mapped: Mapped[] } {
  const watches = new Map<string, Mapped>();
  const writes = new Map<string, Omit<Access, "kind"> & Kind>();

  /** Gives the watch's name. Equal watches are one. */
  function addWatch(watch: Watch): string {
    const key = identity(watch);
    const known = watches.get(key) ?? { name: watch.name ?? freeName(watch), watch, maps: [] };
    watches.set(key, known);
    return known.name;
  }

  function freeName({ kind: { apiVersion, kind }, members }: Watch): string {
    const parts = [prefix, kind.toLowerCase(), ...apiVersion.split("/").slice(0, -1)];
    const base = [...parts, members && "members"].filter(Boolean).join(".");
    const taken = new Set(Array.from(watches.values(), (watch) => watch.name));
    let name = base;
    for (let number = 2; taken.has(name); number++) name = `${base}-${number}`;
    return name;
  }

  /** Joins the entry that covers the same objects, if there is one. */
  function addAccess({ verbs, ...covered }: Access): void {
    const key = identity(covered);
    const all = new Set([...(writes.get(key)?.verbs ?? []), ...verbs]);
    writes.set(key, { ...covered, ...covered.kind, verbs: [...all] });
  }

  const entries = controllers.map((controller) => {
    const { name, finalizer, debounce, keepsPrevious: previous } = controller;
    const watch = controller.primary && asWatch(controller.primary);
    const primary = watch && addWatch(watch);
    if (watch && controller.writesStatus) {
      const { kind, namespaces } = watch;
      addAccess({ kind, namespaces, subresource: "status", verbs: ["patch"] });
    }
    const owns = controller.owns?.map(asWatch).map((owned) => {
      const { kind, namespaces, members } = owned;
      addAccess({ kind, namespaces, members, verbs: ["create", "patch", "delete"] });
      return addWatch(owned);
    });
    for (const read of controller.reads ?? []) addWatch(asWatch(read));
    for (const mapping of controller.maps ?? []) {
      const mapped = asWatch(mapping.watch);
      addWatch(mapped);
      watches.get(identity(mapped))?.maps.push({ controller: name, mapping });
    }
    for (const access of controller.access ?? []) addAccess(access);
    const wakeOnOwnWrites = controller.wakesOnOwnWrites;
    return { name, primary, owns, finalizer, previous, debounce, wakeOnOwnWrites };
  });
  for (const watched of more) addWatch(asWatch(watched));
  for (const each of access) addAccess(each);
  const hooks = webhooks?.map(({ kind, reads = [], run: _, ...options }) => ({
    ...options,
    ...kind,
    reads: [...new Set(reads.map(asWatch).map(addWatch))],
  }));
  return {
    entries: {
      watches: Array.from(watches.values(), watchEntry),
      controllers: entries,
      writes: [...writes.values()],
      webhooks: hooks?.length ? hooks : undefined,
    },
    mapped: [...watches.values()].filter(isMapped),
  };
}

function isMapped({ watch, maps }: Mapped): boolean {
  return maps.length > 0 || (watch.indexes ?? []).some((index) => "values" in index);
}

function watchEntry(known: Mapped): object {
  const { name, watch } = known;
  const indexes = watch.indexes?.map((it) => ("values" in it ? { ...it, mapped: true } : it));
  return { ...watch, ...watch.kind, name, indexes, mapped: isMapped(known) || undefined };
}

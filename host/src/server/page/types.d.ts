// The parts of the JSON under /v1 that the page reads.

interface Informer {
  check: string;
  state: "pending" | "syncing" | "synced" | "stale";
  reason: string | null;
  message: string | null;
  staleInSeconds: number | null;
  member: string | null;
  apiVersion: string;
  resource: string;
  namespace: string | null;
  labelSelector: string | null;
  fieldSelector: string | null;
  metadataOnly: boolean;
  projection: string[] | null;
  objects: number;
  bytes: number;
  listed: number | null;
  expected: number | null;
  syncSeconds: number | null;
  subscribers: string[];
  optional: boolean;
}

interface Controller {
  name: string;
  reason: string | null;
  workers: number;
  running: number;
  queued: number;
  failingKeys: number;
}

interface Webhook {
  name: string;
  check: string;
  type: "validating" | "mutating" | "conversion";
  resource: string;
  failurePolicy: "Fail" | "Ignore" | null;
  reason: string | null;
  message: string | null;
  allowed: number;
  denied: number;
  failed: number;
  lastError: string | null;
}

interface PluginStatus {
  name: string;
  state: "loading" | "waiting" | "standby" | "active" | "paused" | "draining" | "failed";
  reason: string | null;
  message: string | null;
  optional: boolean;
  dryRun: boolean;
  digest: string | null;
  version: string | null;
  candidate: { error: string | null; reason: string | null } | null;
  informers: Informer[];
  controllers: Controller[];
  webhooks: Webhook[];
  reconciles: { success: number; error: number };
  queued: number;
  failingKeys: number;
  recentErrors: { time: string; controller: string; key: string; message: string }[];
  syncSeconds: number | null;
  cacheBytes: number;
  namespaces: string[] | null;
  usage: { cpuSeconds: number; peakMemoryBytes: number; apiRequests: number; writes: number };
}

interface PluginObject {
  namespace: string;
  name: string;
  generation: number;
  module: string;
  admitted: boolean;
  ready: boolean | null;
  reason: string | null;
  message: string | null;
  stalled: boolean;
}

interface FailingKey {
  plugin: string;
  controller: string;
  key: string;
  failures: number;
  terminal: boolean;
  lastError: string;
}

interface KeyReport {
  controller: string;
  key: string;
  state: "idle" | "queued" | "delayed" | "parked" | "running";
  reason: string | null;
  nextInSeconds: number | null;
  failures: number;
  slowed: boolean;
  lastError: string | null;
  calls: Call[];
}

interface Call {
  started: string;
  seconds: number;
  cpuSeconds: number;
  causes: string[];
  wokenBy: string | null;
  steps: Step[];
  stepsOmitted: number;
  result: "done" | "requeue" | "error" | "terminal" | "aborted";
  message: string | null;
}

interface Step {
  call: string;
  subject: string;
  outcome: string;
  failed: boolean;
  warnings?: string[];
  seconds: number;
}

interface Member {
  name: string;
  reason: string | null;
  informers: number;
  synced: number;
}

interface Finding {
  severity: "error" | "warning";
  subject: string;
  reason: string;
  message: string | null;
  remedy: string;
  plugins: string[];
  keys: string[];
}

interface Host {
  version: string;
  ready: boolean;
  shuttingDown: boolean;
  leadership: { lease: string; leader: boolean; holder: string | null } | null;
}

interface Page<T> {
  items: T[];
  continue?: string | null;
}

interface Status {
  host: Host;
  plugins: PluginStatus[];
  informers: Informer[];
  members: Member[];
  objects: PluginObject[];
  findings: Finding[];
  /** The view's page of those that the filter finds. */
  failing: Page<FailingKey>;
  chosen: Chosen;
  lookup: Lookup;
}

/** What was loaded for the details of `id`. */
interface Chosen {
  id: string;
  failing: FailingKey[];
  reports: KeyReport[];
}

/** The plugins that know a key. */
interface Lookup {
  key: string;
  knownTo: string[];
}

/** How a thing is doing. Each is also a class in the style sheet. */
type Tone = "bad" | "warn" | "good" | "idle";

/** A state, and its colour. */
interface Verdict {
  tone: Tone;
  state: string;
}

/** What the details are about: a plugin, one of its keys, a kind or a member. */
interface Choice {
  plugin: string;
  /** A singleton's is empty. */
  key: string | null;
  kind: string;
  member: string;
}

/** What the reader has chosen to see. */
interface View extends Choice {
  filter: string;
  /** The token of a page of failing keys. */
  page: string;
  /** The long lists that are shown whole. */
  expanded: string[];
  /** The ids of what has the focus, or will get it back. They are not in the address. */
  held?: Set<string | null>;
}

/** The content of a section, or nothing if it has none. */
type Panel = (status: Status, view: View) => import("./dom.js").Child[];

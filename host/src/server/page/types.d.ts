// The parts of the JSON under /v1 that the page reads.

interface Informer {
  check: string;
  state: "pending" | "syncing" | "synced" | "stale";
  reason: string | null;
  message: string | null;
  member: string | null;
  apiVersion: string;
  resource: string;
  namespace: string | null;
  labelSelector: string | null;
  fieldSelector: string | null;
  metadataOnly: boolean;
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
  type: "validating" | "mutating" | "conversion";
  resource: string;
  failurePolicy: "Fail" | "Ignore" | null;
  reason: string | null;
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
  usage: { cpuSeconds: number; peakMemoryBytes: number; requests: number; writes: number };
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
}

interface Host {
  version: string;
  ready: boolean;
  shuttingDown: boolean;
  leadership: { lease: string; leader: boolean; holder: string | null } | null;
}

interface Status {
  host: Host;
  plugins: PluginStatus[];
  informers: Informer[];
  members: Member[];
  findings: Finding[];
}

/** How a thing is doing. Each is also a class in the style sheet. */
type Tone = "bad" | "warn" | "good" | "idle";

/** What the reader has chosen to see. */
interface View {
  /** In lower case. */
  filter: string;
  /** The id of a node of the picture, or empty. */
  selected: string;
  /** The sections whose long lists are shown whole. */
  expanded: Set<string>;
}

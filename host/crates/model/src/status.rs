//! What the host knows about itself at one moment. It holds no object bodies and no config.
//!
//! Serialised field names are public: they are the JSON of `/v1`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use super::history::FailingKey;
use super::webhook::{FailurePolicy, Purpose};

/// The whole host.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The plugin directories have been read once.
    pub scanned: bool,
    /// Required plugins of the first scan that have never synced. It only ever shrinks.
    pub awaited: Vec<String>,
    pub shutting_down: bool,
    /// Absent without leader election.
    pub leadership: Option<Leadership>,
    pub plugins: Vec<PluginStatus>,
    pub informers: Vec<InformerStatus>,
    pub members: Vec<MemberStatus>,
    pub requests: Vec<RequestCount>,
    /// Trouble that belongs to no plugin, such as an unreadable directory.
    pub problems: Vec<String>,
    /// Files among the plugins that nothing uses.
    pub unused: Vec<String>,
    /// Bytes of memory that all instances hold now.
    pub plugin_memory: u64,
    /// Bytes of memory that all caches hold now, and the most that they may.
    pub cache_memory: u64,
    pub max_cache_memory: Option<u64>,
    /// Absent without `--webhooks`.
    pub webhook_server: Option<WebhookServer>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WebhookServer {
    pub has_certificate: bool,
    /// Of the certificate or the registration, each with its remedy.
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Leadership {
    /// `namespace/name`.
    pub lease: String,
    pub identity: String,
    pub leader: bool,
    pub holder: Option<String>,
    /// Why the last attempt to read or renew the Lease failed.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PluginState {
    #[default]
    Loading,
    Waiting,
    Standby,
    Active,
    Paused,
    Draining,
    Failed,
    /// A newer host's word, as a client reads it. No host gives it.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PluginStatus {
    pub name: String,
    pub state: PluginState,
    /// Short, and free of servers' messages: `waiting for informer-pods`, `InvalidSettings`.
    pub reason: Option<String>,
    /// The whole cause, with file, place and remedy.
    pub message: Option<String>,
    pub optional: bool,
    pub dry_run: bool,
    /// Of the running module: `sha256:...`.
    pub digest: Option<String>,
    pub version: Option<String>,
    /// A newer module or settings file that is not running.
    pub candidate: Option<Candidate>,
    pub informers: Vec<InformerStatus>,
    pub controllers: Vec<ControllerStatus>,
    pub webhooks: Vec<WebhookStatus>,
    pub reconciles: Reconciles,
    pub queued: usize,
    pub failing_keys: usize,
    /// The first few of them.
    #[serde(skip)]
    pub failing: Vec<FailingKey>,
    /// Keys that are slowed down because they keep being woken after their writes.
    pub slowed_keys: usize,
    pub last_error: Option<String>,
    /// The newest first.
    pub recent_errors: Vec<RecentError>,
    /// From the start of loading to the first opening of the gate.
    pub sync_seconds: Option<f64>,
    /// With `retire`: how many cached objects still hold its finalizers.
    pub finalizers_remaining: Option<usize>,
    /// What the host has not deleted or finalized, for lack of proof that it may.
    pub kept: Vec<Kept>,
    /// Some of the objects that its mapper fails on.
    pub unmapped: Vec<UnmappedObject>,
    /// The memory of the objects that it watches, each counted once, whoever else holds them.
    pub cache_bytes: u64,
    /// With `namespaceSelector`: the namespaces that it works in now.
    pub namespaces: Option<Vec<String>>,
    /// Namespaces that match and that it cannot work in yet, by name.
    pub pending_namespaces: Vec<PendingNamespace>,
    /// Present if another host has lately written under its name.
    pub other_host: Option<OtherHost>,
    pub usage: Usage,
    #[serde(skip)]
    pub metrics: Vec<OwnMetric>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Candidate {
    pub digest: Option<String>,
    /// Why it was refused.
    pub error: Option<String>,
    /// What it is waiting for, if it was not refused.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnmappedObject {
    /// `Kind namespace/name`.
    pub object: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PendingNamespace {
    pub name: String,
    /// That of an informer there, as in `/readyz`, or one of the words below.
    pub reason: String,
    /// The whole cause.
    pub message: String,
}

impl PendingNamespace {
    /// The plugin's service account lacks a right there.
    pub const FORBIDDEN: &str = "Forbidden";
    /// The API server did not say whether it does.
    pub const REVIEW_FAILED: &str = "ReviewFailed";

    /// Nothing is known to be wrong.
    pub fn is_syncing(&self) -> bool {
        self.reason == "Syncing"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OtherHost {
    /// The last that it wrote.
    pub child: String,
}

/// The objects that are kept for one reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub reason: KeptReason,
    pub count: usize,
    /// The first few, as `Kind namespace/name`.
    pub objects: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum KeptReason {
    /// A child that was restored, and whose owner has not been.
    OwnerAbsent,
    /// An object with marks that may have been copied.
    Unproven,
    /// An owner that the selectors no longer admit, though it is not known to have changed.
    NotSelected,
    /// An owner outside the namespaces or the name that are watched now, or its child.
    OutOfScope,
    /// Such an owner that is being deleted, and waits for the finalizer.
    DeletionBlocked,
    /// A newer host's word, as a client reads it. No host gives it.
    #[serde(other)]
    Unknown,
}

/// `success` includes requeues, and `error` includes terminal errors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reconciles {
    pub success: u64,
    pub error: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecentError {
    pub time: Timestamp,
    pub controller: String,
    pub key: String,
    pub message: String,
}

/// Totals since the plugin's name first appeared; reloads do not reset them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    pub cpu_seconds: f64,
    /// The most memory that one call has used.
    pub peak_memory_bytes: u64,
    /// Calls that the sandbox stopped, by cause.
    pub traps: BTreeMap<String, u64>,
    /// Host calls refused as undeclared or ungranted.
    pub denials: u64,
    /// Reads and writes sent to an API server. Those of informers are not among them.
    pub api_requests: u64,
    pub writes: u64,
    pub skipped_writes: u64,
    /// Children that the host has deleted.
    pub pruned: u64,
    /// Writes that would have changed something, in a dry run.
    pub dry_run_changes: u64,
    pub dropped_logs: u64,
    pub dropped_events: u64,
    pub reloads: u64,
    /// Answers of the handler, by HTTP status code.
    pub responses: BTreeMap<u16, u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ControllerStatus {
    pub name: String,
    /// For a run-time controller, the key that declares it.
    pub declared_by: Option<String>,
    /// Why its gate is closed.
    pub reason: Option<String>,
    pub workers: usize,
    pub running: usize,
    /// Keys that are due. Those that wait for a backoff or a requeue are not.
    pub queued: usize,
    pub failing_keys: usize,
    pub slowed_keys: usize,
    #[serde(skip)]
    pub work: Work,
}

/// An admission webhook or a conversion. Its counts outlast reloads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WebhookStatus {
    /// Of a conversion, that of its CRD.
    pub name: String,
    /// Its line in `/readyz`.
    pub check: String,
    #[serde(rename = "type")]
    pub purpose: Purpose,
    pub path: String,
    /// Such as `deployments.apps` or `pods/status`.
    pub resource: String,
    /// As it is registered. A conversion has none.
    pub failure_policy: Option<FailurePolicy>,
    /// Why it does not work now: `waiting for informer-pods`, `NotRunning`, `NotRegistered`, `RegistrationFailed`.
    pub reason: Option<String>,
    /// The whole cause.
    pub message: Option<String>,
    /// `allowed` includes conversions that succeeded. In a dry run, these count what it would have done.
    pub allowed: u64,
    pub denied: u64,
    pub failed: u64,
    /// Why a request failed, if one did in the last five minutes.
    pub last_error: Option<String>,
    #[serde(skip)]
    pub work: WebhookWork,
}

/// A webhook's counters, for metrics.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WebhookWork {
    /// By HTTP status code.
    pub responses: BTreeMap<u16, u64>,
    pub in_flight: usize,
    pub traps: u64,
    pub seconds: Histogram,
}

impl WebhookStatus {
    pub const NOT_RUNNING: &str = "NotRunning";
    pub const NOT_REGISTERED: &str = "NotRegistered";
    pub const REGISTRATION_FAILED: &str = "RegistrationFailed";
}

/// A controller's counters, for metrics.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    pub done: u64,
    pub requeued: u64,
    /// Failed calls, terminal ones included.
    pub errors: u64,
    pub terminal_errors: u64,
    /// Calls cut short by a closing gate.
    pub aborted: u64,
    pub adds: u64,
    pub retries: u64,
    pub queue_seconds: Histogram,
    pub call_seconds: Histogram,
    /// Summed over the calls now running.
    pub unfinished_seconds: f64,
    pub longest_running_seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InformerState {
    #[default]
    Pending,
    Syncing,
    Synced,
    Stale,
    /// A newer host's word, as a client reads it. No host gives it.
    #[serde(other)]
    Unknown,
}

/// Why an informer cannot reach its objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    KindNotServed,
    Forbidden,
    Unauthorized,
    Unreachable,
    ApiUnavailable,
    ListFailed,
    /// The kind is served without the verb `list` or `watch`.
    WatchNotSupported,
    /// A member's kubeconfig cannot be used, or any cluster's credential helper fails.
    InvalidKubeconfig,
    /// Its objects would pass `limits.cache` or `--max-cache-memory`.
    CacheTooLarge,
    /// Its plugin has taken its share of the host's open files.
    TooManyWatches,
    /// A newer host's word, as a client reads it. No host gives it.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InformerStatus {
    /// Its line in `/readyz`, which other informers of the same resource share.
    pub check: String,
    pub state: InformerState,
    /// Of the last failure. A synced informer has one while it reconnects.
    pub reason: Option<Reason>,
    /// The server's words for `reason`.
    pub message: Option<String>,
    /// Only while it is synced, and reconnects or has fallen far behind.
    pub stale_in_seconds: Option<u64>,
    pub member: Option<String>,
    pub api_version: String,
    pub resource: String,
    pub namespace: Option<String>,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
    pub metadata_only: bool,
    /// The fields that it keeps, unless that is all.
    pub projection: Option<Vec<String>>,
    pub objects: usize,
    /// The size of the objects' JSON.
    pub bytes: u64,
    /// While a list is under way: objects received, and the total if the server tells.
    pub listed: Option<usize>,
    pub expected: Option<usize>,
    /// From its start to its first sync.
    pub sync_seconds: Option<f64>,
    pub lists: u64,
    pub events: u64,
    /// It takes its objects from a wider informer, and has no watch of its own.
    pub derived: bool,
    /// Plugins' names.
    pub subscribers: Vec<String>,
    /// Only optional plugins, optional watches or candidates use it.
    pub optional: bool,
}

impl InformerStatus {
    /// Why it is not synced, with its name and the server's words.
    pub fn explanation(&self) -> Option<String> {
        let message = self.message.as_ref().map(|message| format!(": {message}"));
        Some(format!("{}: {}{}", self.check, self.trouble()?, message.unwrap_or_default()))
    }

    /// One word for why it will not stay synced, if nothing changes.
    pub fn risk(&self) -> Option<String> {
        match (self.state, self.reason) {
            (InformerState::Synced, Some(reason)) => Some(format!("{reason:?}")),
            (InformerState::Synced, None) => self.stale_in_seconds.map(|_| "FallingBehind".into()),
            _ => None,
        }
    }

    /// One word for why it is not synced.
    pub fn trouble(&self) -> Option<String> {
        match (self.state, self.reason) {
            (InformerState::Synced, _) => None,
            (InformerState::Stale, _) => Some("Stale".into()),
            (InformerState::Unknown, _) => Some("Unknown".into()),
            (InformerState::Pending, Some(reason)) => Some(format!("{reason:?}")),
            (InformerState::Pending | InformerState::Syncing, _) => Some("Syncing".into()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemberStatus {
    pub name: String,
    /// Why its kubeconfig cannot be used.
    pub error: Option<String>,
    pub contact: Contact,
}

/// What came of asking a member whether it is there.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Contact {
    #[default]
    Unchecked,
    Answers,
    /// With the whole cause.
    Fails(Reason, String),
}

/// A Plugin object that is this host's to run or to refuse.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PluginObject {
    pub namespace: String,
    pub name: String,
    pub generation: i64,
    pub module: String,
    /// The host's plugin of this name is this object's.
    pub admitted: bool,
    /// Its condition `Ready`, which is absent until the leader has reported on this generation.
    pub ready: Option<bool>,
    pub reason: Option<String>,
    pub message: Option<String>,
    /// It has the condition `Stalled`.
    pub stalled: bool,
}

/// Requests to one API server.
#[derive(Clone, Debug, PartialEq)]
pub struct RequestCount {
    pub member: Option<String>,
    /// `host:port`.
    pub host: String,
    pub method: String,
    /// Absent when there was no answer.
    pub code: Option<u16>,
    pub count: u64,
}

/// One series of a plugin's own metric.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnMetric {
    /// Matches `[a-z][a-z0-9_]*`, as label names do. No label is `plugin`, `member` or `le`.
    pub name: String,
    pub help: String,
    pub labels: BTreeMap<String, String>,
    pub value: OwnValue,
}

#[derive(Clone, Debug, PartialEq)]
pub enum OwnValue {
    Counter(f64),
    Gauge(f64),
    Histogram(Histogram),
    /// A histogram with the plugin's own bounds, as in [`crate::protocol::Sample::buckets`].
    Buckets {
        counts: Vec<(Option<f64>, u64)>,
        sum: f64,
    },
}

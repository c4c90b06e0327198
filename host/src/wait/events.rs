//! New Events about the objects that are waited for, and about what they own.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use berth_kube::cluster::Cluster;
use berth_kube::informer::{Change, Informer, Informers, Listener, Origin, Spec, Subscription};
use berth_model::kind::Kind;
use berth_model::status::Reason;
use berth_model::text::{MAX_MESSAGE, clip, printable};
use jiff::Timestamp;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::subject::{Family, Reference, Subject};

/// Events that may wait to have their owners looked up. Any further ones are passed over.
const BACKLOG: usize = 10_000;
/// How long the end of a wait is put off for them.
const LAST_LOOKUPS: Duration = Duration::from_millis(100);

/// It displays as one printable line.
pub enum Notice {
    Event(Box<Event>),
    /// The Events of this namespace may not be read.
    Denied(String),
}

#[derive(Clone, Default, Deserialize, PartialEq, Eq, Hash)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    involved_object: Reference,
    #[serde(rename = "type")]
    severity: String,
    reason: String,
    message: String,
}

pub(super) struct Events {
    cluster: Arc<Cluster>,
    informers: Informers,
    /// By namespace.
    subscriptions: HashMap<String, Subscription>,
    started: Timestamp,
    unsorted: mpsc::Sender<Notice>,
    relevant: mpsc::UnboundedReceiver<Notice>,
    _sorting: AbortOnDropHandle<()>,
}

/// Hears of one namespace's Events.
struct EventHandler {
    started: Timestamp,
    unsorted: mpsc::Sender<Notice>,
    denial_told: AtomicBool,
}

impl Events {
    pub fn new(cluster: &Arc<Cluster>, informers: &Informers, awaited: HashSet<Subject>) -> Self {
        let (unsorted, mut input) = mpsc::channel(BACKLOG);
        let (output, relevant) = mpsc::unbounded_channel();
        let (mut family, mut told) = (Family::new(cluster.clone(), awaited), HashSet::new());
        let sorting = tokio::spawn(async move {
            while let Some(notice) = input.recv().await {
                if let Notice::Event(event) = &notice
                    && !(family.includes(event.involved_object.clone()).await
                        && told.insert(event.clone()))
                {
                    continue;
                }
                output.send(notice).ok();
            }
        });
        Self {
            cluster: cluster.clone(),
            informers: informers.clone(),
            subscriptions: HashMap::new(),
            started: Timestamp::now(),
            unsorted,
            relevant,
            _sorting: AbortOnDropHandle::new(sorting),
        }
    }

    /// `namespace` is empty for cluster-scoped objects, whose Events are kept in `default`.
    pub fn watch(&mut self, namespace: &str) {
        let denial_told = AtomicBool::new(namespace.is_empty());
        let namespace = if namespace.is_empty() { "default" } else { namespace };
        self.subscriptions.entry(namespace.into()).or_insert_with(|| {
            let kind = Kind::new("v1", "Event", None).expect("the kind is valid");
            let handler = EventHandler {
                started: self.started,
                unsorted: self.unsorted.clone(),
                denial_told,
            };
            let spec = Spec::all(kind, namespace);
            self.informers.subscribe(&self.cluster, spec, Vec::new(), Arc::new(handler))
        });
    }

    pub async fn next(&mut self) -> Option<Notice> {
        self.relevant.recv().await
    }

    pub async fn finish(mut self) -> Vec<Notice> {
        drop((self.subscriptions, self.unsorted));
        let mut last = Vec::new();
        let collect = async { while self.relevant.recv_many(&mut last, BACKLOG).await > 0 {} };
        tokio::time::timeout(LAST_LOOKUPS, collect).await.ok();
        last
    }
}

impl Listener for EventHandler {
    fn changed(&self, _: &Informer, change: &Change) {
        let Some(event) = change.new.as_ref().map(|event| event.value()) else { return };
        let times =
            [&event["lastTimestamp"], &event["eventTime"], &event["series"]["lastObservedTime"]];
        let mut times = times.iter().filter_map(|time| time.as_str()?.parse::<Timestamp>().ok());
        let is_new = change.origin != Origin::FirstList || times.any(|time| time > self.started);
        if is_new && let Ok(event) = Event::deserialize(&event) {
            self.unsorted.try_send(Notice::Event(event.into())).ok();
        }
    }

    fn state_changed(&self, informer: &Informer) {
        if informer.status().reason == Some(Reason::Forbidden)
            && !self.denial_told.swap(true, Ordering::Relaxed)
        {
            self.unsorted.try_send(Notice::Denied(informer.spec.namespace.clone())).ok();
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = match self {
            Self::Event(event) => {
                let Event { involved_object: object, severity, reason, message } = &**event;
                let Reference { kind, name, .. } = object;
                format!("event: {kind}/{name}: {severity} {reason}: {}", message.trim())
            }
            Self::Denied(namespace) => {
                format!(
                    "note: Events in {namespace} are not shown: that needs list and watch on events"
                )
            }
        };
        f.write_str(&printable(&clip(&line, MAX_MESSAGE)))
    }
}

//! Sending Kubernetes events: repeats are counted on one Event, and all are sent at a limited rate.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use berth_engine::ControllerSet;
use berth_kube::cluster::{Failure, Request};
use berth_model::protocol::{Reference, Severity};
use berth_system::pace::Bucket;
use http::Method;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::Instant;

/// The API server's limit for an Event, less an ellipsis.
pub const MAX_MESSAGE: usize = 1000;
const MAX_SERIES: usize = 1024;
/// A series' count is brought up to date this often at most.
const REPEAT_GAP: Duration = Duration::from_secs(2);
/// Requests a second, and their burst, for a plugin; and for one object.
const PLUGIN_RATE: (f64, f64) = (20.0, 200.0);
const OBJECT_RATE: (f64, f64) = (0.1, 25.0);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Occurrence {
    pub regarding: Reference,
    pub severity: Severity,
    pub reason: String,
    pub message: String,
}

#[derive(Clone)]
struct Series {
    name: String,
    first: Timestamp,
    last: Timestamp,
    count: u32,
    /// The count that was last sent.
    sent: u32,
    due: Instant,
}

pub struct EventRecorder {
    pending: Mutex<Pending>,
    added: Notify,
}

struct Pending {
    series: HashMap<Occurrence, Series>,
    /// Only for objects that have a series.
    objects: HashMap<Reference, Bucket>,
}

impl Default for EventRecorder {
    fn default() -> Self {
        let pending = Pending { series: HashMap::new(), objects: HashMap::new() };
        Self { pending: Mutex::new(pending), added: Notify::new() }
    }
}

impl Pending {
    /// Says whether the event was kept.
    fn add(&mut self, event: Occurrence, now: Instant) -> bool {
        let time = Timestamp::now();
        if let Some(series) = self.series.get_mut(&event) {
            (series.count, series.last) = (series.count.saturating_add(1), time);
            return true;
        }
        if self.series.len() >= MAX_SERIES {
            self.series.retain(|_, series| series.count > series.sent);
            if self.series.len() >= MAX_SERIES {
                return false;
            }
            let kept = HashSet::<_>::from_iter(self.series.keys().map(|event| &event.regarding));
            self.objects.retain(|object, _| kept.contains(object));
        }
        if !self.bucket(&event, now).take(now) {
            return false;
        }
        // Events' names are stricter than some kinds'.
        let stem = event.regarding.name.chars().filter(char::is_ascii_alphanumeric).take(200);
        let stem = String::from_iter(stem.map(|c| c.to_ascii_lowercase()));
        let name =
            format!("{stem}{}{:016x}", if stem.is_empty() { "" } else { "." }, fastrand::u64(..));
        self.series
            .insert(event, Series { name, first: time, last: time, count: 1, sent: 0, due: now });
        true
    }

    fn bucket(&mut self, event: &Occurrence, now: Instant) -> &mut Bucket {
        let new = || Bucket::new(OBJECT_RATE.0, OBJECT_RATE.1, now);
        self.objects.entry(event.regarding.clone()).or_insert_with(new)
    }

    /// What to send now, or else when to ask again.
    fn next(&mut self, now: Instant) -> Result<(Occurrence, Series), Option<Instant>> {
        let unsent = self.series.iter().filter(|(_, series)| series.count > series.sent);
        let (event, series) = unsent.min_by_key(|(_, series)| series.due).ok_or(None)?;
        if series.due > now {
            return Err(Some(series.due));
        }
        let (event, series) = (event.clone(), series.clone());
        let wait =
            if series.sent > 0 { self.bucket(&event, now).reserve(now) } else { Duration::ZERO };
        let due = now + wait.max(REPEAT_GAP);
        self.series.insert(event.clone(), Series { sent: series.count, due, ..series.clone() });
        Ok((event, series))
    }
}

impl EventRecorder {
    /// Says whether the event was kept.
    pub fn record(&self, event: Occurrence) -> bool {
        let kept = self.pending.lock().add(event, Instant::now());
        self.added.notify_one();
        kept
    }

    /// Sends events while the gate is open, for ever.
    pub async fn deliver(&self, set: &ControllerSet) {
        let mut rate = Bucket::new(PLUGIN_RATE.0, PLUGIN_RATE.1, Instant::now());
        loop {
            let Err(due) = self.send_next(set).await else {
                tokio::time::sleep(rate.reserve(Instant::now())).await;
                continue;
            };
            match due {
                Some(due) => drop(tokio::time::timeout_at(due, self.added.notified()).await),
                None => self.added.notified().await,
            }
        }
    }

    /// Sends those that are due.
    pub async fn flush(&self, set: &ControllerSet) {
        while self.send_next(set).await.is_ok() {}
    }

    async fn send_next(&self, set: &ControllerSet) -> Result<(), Option<Instant>> {
        let (event, series) = self.pending.lock().next(Instant::now())?;
        // Events are a courtesy: one that meets a closed gate or a failure is not tried again.
        if set.gate.term().is_err() {
            return Ok(());
        }
        let Occurrence { regarding, severity, reason, message } = event;
        let namespace = regarding.namespace.as_deref().unwrap_or("default");
        let path = format!("/api/v1/namespaces/{namespace}/events");
        let component = format!("berth/{}", set.plugin);
        let seconds = |time: Timestamp| format!("{time:.0}");
        let counts = json!({"count": series.count, "lastTimestamp": seconds(series.last)});
        if series.sent > 0 {
            let patch = Request::new(Method::PATCH, path.clone()).segment(&series.name);
            let patch = patch.body("application/merge-patch+json", counts.to_string());
            match send(set, &patch).await {
                Err(failure) if failure.is_absent() => {}
                _ => return Ok(()),
            }
        }
        let create = Request::new(Method::POST, path).json(&json!({
            "metadata": {"name": series.name},
            "involvedObject": regarding, "type": severity, "reason": reason, "message": message,
            "source": {"component": component}, "reportingComponent": component,
            "firstTimestamp": seconds(series.first),
            "count": counts["count"], "lastTimestamp": counts["lastTimestamp"],
        }));
        if let Err(error) = send(set, &create).await {
            tracing::warn!(plugin = set.plugin, reason, %error, "an event could not be recorded");
        }
        Ok(())
    }
}

/// A server that asks for a pause gets it, and then the request once more.
async fn send(set: &ControllerSet, request: &Request) -> Result<IgnoredAny, Failure> {
    let cluster = &set.environment.cluster;
    let answer = cluster.fetch(request).await;
    let Some(pause) = answer.as_ref().err().and_then(|it| it.retry_after) else { return answer };
    tokio::time::sleep(pause).await;
    if set.gate.term().is_ok() { cluster.fetch(request).await } else { answer }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(message: &str) -> Occurrence {
        let (api_version, kind, name) = ("v1".into(), "Node".into(), "a:B".into());
        let regarding = Reference { api_version, kind, namespace: None, name, uid: None };
        Occurrence {
            regarding,
            severity: Severity::Normal,
            reason: "R".into(),
            message: message.into(),
        }
    }

    #[test]
    fn repeats_are_counted_and_sent_together() {
        let (mut pending, now) = (EventRecorder::default().pending.into_inner(), Instant::now());
        pending.add(event("m"), now);
        assert!(pending.next(now).is_ok_and(|(_, series)| series.name.starts_with("ab.")));
        assert!((0..999).all(|_| pending.add(event("m"), now)));
        assert!(pending.next(now).is_err_and(|due| due == Some(now + REPEAT_GAP)));
        assert!(pending.next(now + REPEAT_GAP).is_ok_and(|(_, series)| series.count == 1000));
        assert!(pending.next(now + REPEAT_GAP).is_err_and(|due| due.is_none()));
    }

    #[test]
    fn one_object_cannot_have_endless_different_events() {
        let (mut pending, now) = (EventRecorder::default().pending.into_inner(), Instant::now());
        assert_eq!((0..100).filter(|n| pending.add(event(&n.to_string()), now)).count(), 25);
    }
}

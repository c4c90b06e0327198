//! The leader's reports on Plugin objects: their status, and an Event for each transition.

mod conditions;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use berth_kube::cluster::{Cluster, Request};
use berth_model::key::Key;
use berth_model::objects::API_VERSION;
use berth_model::objects::status::{Condition, Failing, Status};
use berth_model::status::PluginStatus;
use berth_model::text;
use berth_system::pace;
use http::Method;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use self::conditions::{Facts, Running};
use crate::fault::Reason;
use crate::lifecycle::{InformerTable, Stage};
use crate::source::objects::{Plugin, write_status};
use crate::supervisor::Supervisor;

/// Between two looks while a release is under way, and otherwise.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));
/// For this long after a transition, a release counts as under way.
const EAGER: Duration = Duration::from_secs(30);
/// Between two writes that are no transition, such as another count of failing keys.
const DETAIL_GAP: Duration = Duration::from_secs(10);
const RETRIES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(60));

/// The last write to one Plugin.
struct Sent {
    /// The resourceVersion that it was made over.
    over: Box<str>,
    status: Status,
    at: Instant,
    failures: u32,
}

/// Never resolves.
pub async fn report(supervisor: Arc<Supervisor>, mut plugins: watch::Receiver<Vec<Arc<Plugin>>>) {
    let environment = &supervisor.host.environment;
    let (mut sent, mut eager_until) = (HashMap::<Key, Sent>::new(), Instant::now());
    loop {
        let (all, mut is_under_way) = (plugins.borrow_and_update().clone(), false);
        let mut before = std::mem::take(&mut sent);
        for plugin in all.iter().take_while(|_| environment.leadership.term().is_some()) {
            let (key, version) = (&plugin.object.key, &plugin.object.resource_version);
            let mut status =
                conditions::status(plugin, facts(&supervisor, plugin), jiff::Timestamp::now());
            // Its plugins stop, but the Plugins go on under the next leader.
            if supervisor.is_shutting_down() {
                break;
            }
            is_under_way |= status.conditions.iter().any(|it| it.name == "Reconciling");
            let mut last = before.remove(key);
            if last.as_ref().is_some_and(|last| last.at.elapsed() <= DETAIL_GAP) {
                hold_back_new_failures(&plugin.status, &mut status);
            }
            if is_due(plugin, &status, last.as_ref()) {
                let written = write_status(&environment.cluster, key, version, &status).await;
                let mut failures = 0;
                match written {
                    Ok(()) if is_transition(&plugin.status, &status) => {
                        eager_until = Instant::now() + EAGER;
                        announce(&environment.cluster, plugin, &status).await;
                    }
                    // After a conflict, the watch brings what has changed.
                    Err(error) if error.code != Some(409) && !error.is_absent() => {
                        failures = last.map_or(0, |it| it.failures) + 1;
                        if failures == 1 {
                            tracing::warn!(plugin = key.as_str(), %error, "cannot write the status of a Plugin");
                        }
                    }
                    _ => {}
                }
                last = Some(Sent { over: version.clone(), status, at: Instant::now(), failures });
            }
            sent.extend(last.map(|last| (key.clone(), last)));
        }
        let pause = if is_under_way && Instant::now() < eager_until { PAUSES.0 } else { PAUSES.1 };
        if let Ok(Err(_)) = timeout(pause, plugins.changed()).await {
            return std::future::pending().await;
        }
    }
}

fn is_transition(old: &Status, new: &Status) -> bool {
    let [old, new] = [old, new].map(|it| it.ready().map(|it| (&it.reason, it.observed_generation)));
    old != new
}

/// A mended key leaves the status at once. So that keys which fail now and then do not cause one
/// write after another, a new one waits for the gap between details.
fn hold_back_new_failures(old: &Status, new: &mut Status) {
    if !is_transition(old, new) {
        let is_named = |it: &Failing| {
            old.first_failing_keys
                .iter()
                .any(|old| old.controller == it.controller && old.key == it.key)
        };
        new.first_failing_keys.retain(is_named);
    }
}

fn is_due(plugin: &Plugin, status: &Status, last: Option<&Sent>) -> bool {
    let old = &plugin.status;
    let Some(last) = last else { return old != status };
    let is_urgent = |old: &Status| {
        is_transition(old, status)
            || status.first_failing_keys.len() < old.first_failing_keys.len()
            || (old.state, &old.digest, &old.last_good)
                != (status.state, &status.digest, &status.last_good)
    };
    match last.failures {
        _ if old == status => false,
        // The watch has not shown the last write, or that write changed nothing.
        0 if last.over == plugin.object.resource_version => {
            last.status != *status && last.at.elapsed() > DETAIL_GAP
        }
        0 => is_urgent(old) || last.at.elapsed() > DETAIL_GAP,
        failures => last.at.elapsed() > pace::backoff(RETRIES.0, RETRIES.1, failures),
    }
}

fn facts(supervisor: &Supervisor, plugin: &Plugin) -> Facts {
    let refused = |fault| Facts { refusal: Some(fault), ..Facts::default() };
    let (release, name) = (&plugin.release, plugin.object.key.name());
    let slot = match (release, supervisor.slot(name)) {
        (Err(fault), _) => return refused(fault.clone()),
        (Ok(_), Some(slot)) if slot.uid.is_none() => {
            return refused(Reason::InvalidName.because(format!("the host has a plugin {name} from a directory; have that removed, or take another name")));
        }
        (Ok(release), Some(slot)) if slot.uid.as_deref() == release.uid() => slot,
        _ => return Facts::default(),
    };
    let status: PluginStatus = slot.status(&mut InformerTable::default()).unwrap_or_default();
    let state = slot.state.lock().clone();
    let candidate = state.candidate.filter(|it| it.generation == Some(plugin.object.generation));
    let (mut refusal, mut obstacle) = (None, None);
    match candidate.map(|it| it.stage) {
        Some(Stage::Refused(_)) if state.is_falling_back && state.running.is_none() => {}
        Some(Stage::Refused(fault)) => refusal = Some(fault),
        Some(Stage::Syncing(context)) => obstacle = context.plugin.set.gate.obstacle(),
        Some(Stage::Loading) | None => {}
    }
    let running = state.running.zip(state.generation).map(|(context, generation)| {
        let (state, obstacle) = context.plugin.set.gate.state();
        let has_visited_all = context.plugin.set.has_visited_all();
        // A run-time controller that has ended is not called again, so nothing else ends its traps.
        let traps = context.traps.of(|name| status.controllers.iter().any(|it| it.name == name));
        Running {
            generation,
            digest: context.guest.digest().to_owned(),
            state,
            obstacle,
            has_visited_all,
            traps,
        }
    });
    Facts { status, refusal, obstacle, running }
}

/// An Event is a courtesy, and is not tried again.
async fn announce(cluster: &Cluster, plugin: &Plugin, status: &Status) {
    let Some(Condition { reason, message, .. }) = status.ready() else { return };
    let (key, now) = (&plugin.object.key, format!("{:.0}", jiff::Timestamp::now()));
    let event = json!({
        "metadata": {"generateName": format!("{}.", key.name())},
        "involvedObject": {"apiVersion": API_VERSION, "kind": "Plugin", "namespace": key.namespace(), "name": key.name(), "uid": plugin.object.uid},
        "type": if status.is_stalled() { "Warning" } else { "Normal" },
        "reason": reason, "message": text::abridge(message, 1000),
        "source": {"component": "berth"}, "reportingComponent": "berth",
        "firstTimestamp": now, "lastTimestamp": now, "count": 1,
    });
    let request =
        Request::new(Method::POST, format!("/api/v1/namespaces/{}/events", key.namespace()));
    if let Err(error) = cluster.fetch::<IgnoredAny>(&request.json(&event).timeout(DETAIL_GAP)).await
    {
        tracing::warn!(plugin = key.as_str(), reason, %error, "an event could not be recorded");
    }
}

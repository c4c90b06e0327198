//! The status of a Plugin, from what the leader knows. Its conditions follow kstatus.

use std::collections::BTreeMap;

use berth_engine::Obstacle;
use berth_model::objects::status::{Condition, Failing, Informer, LastGood, Status};
use berth_model::status::{Candidate, InformerState, PluginState, PluginStatus, WebhookStatus};
use berth_model::text::{self, MAX_MESSAGE};
use jiff::Timestamp;

use crate::fault::{Fault, Reason};
use crate::source::objects::Plugin;
use crate::traps::Trapping;

/// A key has to trap this often in a row, as one timeout may be the cluster's fault.
const TRAPS: u32 = 2;
/// If the last good release traps on more keys than this, no trap is held against the next.
const MAX_TRAPPING: usize = 50;
const MAX_INFORMERS: usize = 50;
/// Bytes of a failing key's error.
const MAX_ERROR: usize = 512;

#[derive(Default)]
pub struct Facts {
    pub status: PluginStatus,
    /// Why the Plugin's generation does not load.
    pub refusal: Option<Fault>,
    /// What that generation waits for while an older one runs.
    pub obstacle: Option<Obstacle>,
    pub running: Option<Running>,
}

pub struct Running {
    pub generation: i64,
    pub digest: String,
    pub state: PluginState,
    pub obstacle: Option<Obstacle>,
    pub has_visited_all: bool,
    pub traps: BTreeMap<String, Trapping>,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Ready,
    Paused,
    /// Each with a reason and a message.
    Reconciling(&'static str, String),
    Stalled(String, String),
}

pub fn status(plugin: &Plugin, facts: Facts, now: Timestamp) -> Status {
    let (old, generation) = (&plugin.status, plugin.object.generation);
    let (mut verdict, mut last_good) =
        (judge(generation, &facts, old.last_good.as_ref()), old.last_good.clone());
    if let (Verdict::Ready, Some(running)) = (&verdict, &facts.running) {
        let lasting = running.traps.iter().filter(|(_, it)| it.times >= TRAPS);
        let trapped_keys =
            lasting.map(|(key, _)| text::clip(key, 400).into_owned()).take(MAX_TRAPPING).collect();
        match (last_good.as_mut().filter(|it| it.generation == generation), old.pin(generation)) {
            // A new leader has yet to learn them.
            (Some(_), _) if !running.has_visited_all => {}
            (Some(same), _) => same.trapped_keys = trapped_keys,
            (None, Some(pin)) => {
                let spec = plugin.object.value()["spec"].take();
                last_good = Some(LastGood {
                    generation,
                    manifest_digest: pin.to_owned(),
                    spec,
                    trapped_keys,
                });
            }
            // The watch has yet to show the digest.
            (None, None) => verdict = starting(),
        }
    }
    let is_refused = matches!(verdict, Verdict::Stalled(..)) && facts.running.is_none();
    let shorten = |it: Candidate| Candidate {
        error: it.error.map(|it| text::abridge(&it, MAX_MESSAGE).into_owned()),
        ..it
    };
    Status {
        observed_generation: generation,
        observed_uid: old.observed_uid.clone(),
        conditions: conditions(verdict, generation, &old.conditions, now),
        state: Some(
            facts.running.as_ref().map_or(
                if is_refused { PluginState::Failed } else { PluginState::Loading },
                |it| it.state,
            ),
        ),
        informers: informers(&facts.status),
        first_failing_keys: failing(&facts.status),
        digest: facts.running.map(|running| running.digest),
        candidate: facts.status.candidate.map(shorten),
        failing_keys: facts.status.failing_keys,
        resolved: old.resolved.clone(),
        last_good,
    }
}

fn starting() -> Verdict {
    Verdict::Reconciling("Starting", "it is going through its keys".into())
}

fn judge(generation: i64, facts: &Facts, last_good: Option<&LastGood>) -> Verdict {
    let waiting = |Obstacle { reason, cause }: &Obstacle| {
        Verdict::Reconciling("Waiting", format!("waiting: {}", cause.as_ref().unwrap_or(reason)))
    };
    if let Some(Fault { reason: Reason::Pending, message }) = &facts.refusal {
        return Verdict::Reconciling("Waiting", message.clone());
    }
    if let Some(Fault { reason, message }) = &facts.refusal {
        let older =
            facts.running.as_ref().map(|it| format!(". Generation {} runs on", it.generation));
        return Verdict::Stalled(
            format!("{reason:?}"),
            message.clone() + &older.unwrap_or_default(),
        );
    }
    let loading =
        || Verdict::Reconciling("Loading", "its module is being pulled and compiled".into());
    let Some(running) = facts.running.as_ref().filter(|it| it.generation == generation) else {
        return facts.obstacle.as_ref().map_or_else(loading, waiting);
    };
    match (running.state, &running.obstacle) {
        (PluginState::Paused, _) => return Verdict::Paused,
        (_, Some(obstacle)) => return waiting(obstacle),
        // It drains when it is reloaded for a Secret or a grant.
        (PluginState::Active | PluginState::Draining, None) => {}
        _ => return loading(),
    }
    let mut hooks = facts.status.webhooks.iter().filter_map(|it| Some((it, it.reason.as_deref()?)));
    if let Some((hook, reason)) =
        hooks.clone().find(|(_, reason)| *reason == WebhookStatus::REGISTRATION_FAILED)
    {
        return Verdict::Stalled(reason.into(), hook.message.clone().unwrap_or_default());
    }
    if last_good.is_some_and(|it| it.generation == generation) {
        return Verdict::Ready;
    }
    if let Some((hook, reason)) = hooks.next() {
        return Verdict::Reconciling(
            "Waiting",
            format!("the webhook {} is not ready: {reason}", hook.name),
        );
    }
    let is_known = |key: &str| {
        last_good.is_some_and(|it| {
            it.trapped_keys.len() >= MAX_TRAPPING
                || it.trapped_keys.iter().any(|it| *it == text::clip(key, 400))
        })
    };
    let new = Vec::from_iter(running.traps.iter().filter(|(key, _)| !is_known(key)));
    match new.iter().find(|(_, it)| it.times >= TRAPS) {
        Some((key, Trapping { message, .. })) => Verdict::Stalled(
            "Trapped".into(),
            format!("the module traps on {key}: {message}. Mend it, or roll back"),
        ),
        None if new.is_empty() && running.has_visited_all => Verdict::Ready,
        None => starting(),
    }
}

fn conditions(
    verdict: Verdict,
    generation: i64,
    old: &[Condition],
    now: Timestamp,
) -> Vec<Condition> {
    let (is_ready, abnormal, reason, message) = match verdict {
        Verdict::Ready => {
            (true, None, "Active".into(), format!("generation {generation} is active"))
        }
        Verdict::Paused => (false, None, "Paused".into(), "spec.paused is set".into()),
        Verdict::Reconciling(reason, message) => {
            (false, Some("Reconciling"), reason.into(), message)
        }
        Verdict::Stalled(reason, message) => (false, Some("Stalled"), reason, message),
    };
    let condition = |(name, holds): (&str, bool)| {
        let status = if holds { "True" } else { "False" };
        let same = old.iter().find(|it| it.name == name && it.status == status);
        Condition {
            name: name.into(),
            status: status.into(),
            reason: String::clone(&reason),
            message: text::printable(&text::abridge(&message, MAX_MESSAGE)).into_owned(),
            observed_generation: generation,
            last_transition_time: same
                .map_or(Timestamp::from_second(now.as_second()).unwrap_or(now), |it| {
                    it.last_transition_time
                }),
        }
    };
    [("Ready", is_ready)]
        .into_iter()
        .chain(abnormal.map(|name| (name, true)))
        .map(condition)
        .collect()
}

fn failing(status: &PluginStatus) -> Vec<Failing> {
    Vec::from_iter(status.failing.iter().map(|it| Failing {
        controller: it.controller.clone(),
        key: it.key.clone(),
        last_error: text::printable(&text::abridge(&it.last_error, MAX_ERROR)).into_owned(),
    }))
}

/// One for each check, those that are not synced first.
fn informers(status: &PluginStatus) -> Vec<Informer> {
    let mut all = Vec::from_iter(status.informers.iter().map(|it| {
        // A synced one has a reason while it reconnects, which is worth no write.
        let reason = it.reason.filter(|_| it.state != InformerState::Synced);
        Informer { check: it.check.clone(), state: it.state, reason }
    }));
    all.sort_by_key(|it| {
        (it.check.clone(), it.state == InformerState::Synced, it.reason.is_none())
    });
    all.dedup_by(|later, first| later.check == first.check);
    all.sort_by_key(|it| it.state == InformerState::Synced);
    all.truncate(MAX_INFORMERS);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(
        traps: &[(&str, u32)],
        has_visited_all: bool,
        last_good: Option<(i64, &[&str])>,
    ) -> String {
        let traps = traps
            .iter()
            .map(|(key, times)| {
                ((*key).to_owned(), Trapping { times: *times, message: "no".into() })
            })
            .collect();
        let running = Running {
            generation: 2,
            digest: String::new(),
            state: PluginState::Active,
            obstacle: None,
            has_visited_all,
            traps,
        };
        let last_good = last_good.map(|(generation, keys)| LastGood {
            generation,
            manifest_digest: String::new(),
            spec: Default::default(),
            trapped_keys: keys.iter().map(|key| (*key).to_owned()).collect(),
        });
        match judge(2, &Facts { running: Some(running), ..Facts::default() }, last_good.as_ref()) {
            Verdict::Reconciling(reason, _) => reason.into(),
            Verdict::Stalled(reason, _) => reason,
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn a_release_is_ready_after_its_keys_unless_it_traps_where_the_last_did_not() {
        assert_eq!(verdict(&[], false, None), "Starting");
        assert_eq!(verdict(&[], true, None), "Ready");
        assert_eq!(verdict(&[("a", 1)], true, None), "Starting");
        assert_eq!(verdict(&[("a", 2)], false, None), "Trapped");
        assert_eq!(verdict(&[("a", 2)], true, Some((1, &["a"]))), "Ready");
        assert_eq!(verdict(&[("a", 2), ("b", 2)], true, Some((1, &["a"]))), "Trapped");
    }

    #[test]
    fn one_that_was_ready_stays_so_under_a_new_leader_and_with_a_new_bad_object() {
        assert_eq!(verdict(&[("a", 9)], false, Some((2, &[]))), "Ready");
    }
}

//! Keeps a Profile from going away while a Workload's `spec.profile` names it.

use std::time::Duration;

use berth_sdk::prelude::*;
use serde::Deserialize;

/// How many users an event names.
const NAMED: usize = 10;
/// Changes wake the key by themselves. This renews the event, which expires after an hour.
const REMIND: Duration = Duration::from_secs(30 * 60);
/// For when the cache lacks a user that the API server has, and so may not announce its going.
const RECHECK: Duration = Duration::from_secs(5);

struct Profile;
resource!(Profile, "examples.berth.dev/v1", "Profile", cluster_scoped());

/// Any JSON will do as the spec, so that one odd Workload cannot hold every Profile.
#[derive(Deserialize)]
struct Workload {
    metadata: Metadata,
    #[serde(default)]
    spec: Value,
}
resource!(Workload, "examples.berth.dev/v1", "Workload");

plugin!(describe);

fn describe() -> Result<Plugin> {
    let workloads =
        Watch::of::<Workload>().index("profile", "spec.profile").on_field("spec.profile");
    // Berth adds the finalizer, and a Profile needs nothing else until it is deleted.
    let controller = Controller::new("profiles", |_: Meta<Profile>, _| Ok(Action::done()))
        .finalizer(finalize)
        .reads_watch(workloads)
        .access(Access::to::<Workload>().live_list());
    Ok(Plugin::new()
        .version(env!("CARGO_PKG_VERSION"))
        .description(env!("CARGO_PKG_DESCRIPTION"))
        .controller(controller))
}

fn finalize(profile: Meta<Profile>, _: &Context) -> Result<Action> {
    let cached = cache::<Workload>().by_index("profile", &profile.name);
    if let Some(users) = users(&profile.name, cached)? {
        return Ok(hold(&users, REMIND));
    }
    // A release cannot be undone, and the cache may lack a Workload that was just created.
    match users(&profile.name, api::<Workload>().live_list())? {
        Some(users) => Ok(hold(&users, RECHECK)),
        None => Ok(Action::done()),
    }
}

fn hold(users: &str, again: Duration) -> Action {
    Event::warning("InUse", format!("cannot be deleted while it is used by {users}")).record();
    Action::requeue_after(again)
}

/// Names the Workloads that use the profile, if any do.
fn users(profile: &str, all: impl Iterator<Item = Result<Workload>>) -> Result<Option<String>> {
    let (mut names, mut more) = (Vec::new(), 0);
    for workload in all {
        let Workload { metadata, spec } = workload?;
        if spec["profile"] != profile {
            continue;
        }
        if names.len() < NAMED {
            names.push(format!("{}/{}", metadata.namespace, metadata.name));
        } else {
            more += 1;
        }
    }
    let rest = if more > 0 { format!(" and {more} more") } else { String::new() };
    Ok((!names.is_empty()).then(|| names.join(", ") + &rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn workload(name: impl ToString, spec: Value) -> Result<Workload> {
        let metadata = json!({"namespace": "a", "name": name.to_string()});
        Ok(Workload::deserialize(json!({"metadata": metadata, "spec": spec}))?)
    }

    #[test]
    fn only_workloads_that_name_the_profile_use_it() {
        let specs = [json!({"profile": "small"}), json!({"profile": "big"}), json!(7), json!(null)];
        let all = || specs.iter().enumerate().map(|(name, spec)| workload(name, spec.clone()));
        assert_eq!(users("small", all()).unwrap().as_deref(), Some("a/0"));
        assert_eq!(users("tiny", all()).unwrap(), None);
    }

    #[test]
    fn a_long_list_of_users_is_cut_short() {
        let all = (0..25).map(|name| workload(name, json!({"profile": "small"})));
        assert!(users("small", all).unwrap().unwrap().ends_with("a/8, a/9 and 15 more"));
    }

    #[test]
    fn an_incomplete_list_never_reads_as_unused() {
        let all = [workload("x", json!({})), Err(Error::new("the list was cut off"))];
        assert!(users("small", all.into_iter()).is_err());
    }
}

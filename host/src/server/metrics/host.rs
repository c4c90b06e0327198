//! Metrics of the host as a whole.

use std::sync::atomic::{AtomicU64, Ordering};

use berth_model::status::Snapshot;

use super::families::Families;
use crate::server::api;
use crate::server::checks::Checks;

/// It belongs to the process, like the standard error that did not take them.
pub static LOG_LINES_DROPPED: AtomicU64 = AtomicU64::new(0);

pub fn add(families: &mut Families, snapshot: &Snapshot) {
    let mut host = families.labelled(&[]);
    let version = [("version", env!("CARGO_PKG_VERSION"))];
    host.and(&version).gauge("berth_build_info", 1, "Always 1; the label has the version.");
    let problems = api::problems(snapshot).count() as f64;
    host.gauge("berth_problems", problems, "Faults that belong to no plugin.");
    let memory = snapshot.plugin_memory as f64;
    host.gauge("berth_sandbox_memory_bytes", memory, "Memory that all instances hold now.");
    host.gauge(
        "berth_cache_memory_bytes",
        snapshot.cache_memory as f64,
        "Memory that all caches hold now.",
    );
    if let Some(limit) = snapshot.max_cache_memory {
        host.gauge("berth_cache_memory_limit_bytes", limit as f64, "The most that they may hold.");
    }
    let (dropped, help) =
        (LOG_LINES_DROPPED.load(Ordering::Relaxed), "Log lines that standard error did not take.");
    host.counter("berth_log_lines_dropped_total", dropped, help);

    for check in Checks::readiness(snapshot).iter() {
        let (passes, help) = (check.failure().is_none(), "1 if this check of /readyz passes.");
        host.and(&[("check", &check.name)]).gauge("berth_readiness_check", passes, help);
    }
    for member in api::members(snapshot) {
        let help = "1 if the member answers and all its informers are synced.";
        let ready = member.reason.is_none();
        host.and(&[("member", &member.name)]).gauge("berth_member_ready", ready, help);
    }
    if let Some(leadership) = &snapshot.leadership {
        let name = leadership.lease.rsplit('/').next().unwrap_or_default();
        let help = "1 if this replica holds the Lease.";
        host.and(&[("name", name)]).gauge("leader_election_master_status", leadership.leader, help);
    }
    for requests in &snapshot.requests {
        let code = requests.code.map_or("<error>".into(), |code| code.to_string());
        let labels = [
            ("code", code.as_str()),
            ("host", &requests.host),
            ("method", &requests.method),
            ("member", requests.member.as_deref().unwrap_or_default()),
        ];
        let help = "Requests to API servers.";
        host.and(&labels).counter("rest_client_requests_total", requests.count, help);
    }
}

//! SIGTERM ends the host, whatever it is doing.
//!
//! All that is not meant to hold up the exit would last an hour.

use std::fs;

use rustix::process::{Pid, kill_process};

use super::*;

fn endless(cluster: &Cluster, steps: Value) -> Value {
    with(&script(cluster, steps), json!({"limits": {"timeout": "1h", "cpu": "1h"}}))
}

/// A compiler that `host` has started and that has not ended.
fn compiler(host: u32) -> Option<i32> {
    fs::read_dir("/proc").unwrap().flatten().find_map(|process| {
        let status = fs::read_to_string(process.path().join("status")).ok()?;
        status.lines().find(|line| *line == format!("PPid:\t{host}"))?;
        is_compiling(process.file_name().to_str()?.parse().ok()?)
    })
}

fn is_compiling(pid: i32) -> Option<i32> {
    let command = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
    command.contains("compile-module").then_some(pid)
}

#[tokio::test]
async fn a_call_in_flight_finishes_while_the_host_is_unready_and_starts_no_other() {
    let cluster = Cluster::shared().await;
    let host = scripted(&cluster, &endless(&cluster, json!([latch(), stamp("done")])));
    let host = host.flag("--shutdown-timeout", "1h").start_ready().await;
    cluster.apply(source("early")).await;
    host.wait_for_log("scripted call").await;

    host.signal(Signal::TERM);
    host.wait_for_readyz("[-]shutdown failed").await;
    host.wait_for_state("scripted", "draining").await;
    assert_eq!(host.get("/readyz/started").await.status, 500);
    cluster.apply(source("late")).await;
    open_latch(&cluster).await;
    assert_eq!(host.wait().await.code, Some(0));
    assert_eq!(cluster.get("configmaps", "early").await["data"]["mark"], "done");
    assert_eq!(host.logs_saying("scripted call").len(), 1);
}

#[tokio::test]
async fn waiting_backing_off_and_describing_do_not_hold_up_the_exit() {
    let cluster = Cluster::shared().await;
    cluster.apply(misbehaving("failing", "error")).await;
    let proxy = cluster.proxy();
    let waiting = proxy.hold(Match::list("deployments"));
    let backing_off = proxy.throttle(Match::list("foos"), 3600);
    let mut describing = endless(&cluster, json!([]));
    describing["config"]["describe"] =
        json!([{"do": "log", "args": "describing"}, {"do": "sleep", "args": 3_600_000}]);
    let host = scripted(&cluster, &describing).through(&proxy).flag("--shutdown-timeout", "1h");
    let host = host.confined("sample", json!({})).confined("misbehave", json!({})).start().await;
    waiting.wait_for_hits(1).await;
    backing_off.wait_for_hits(1).await;
    failure_of(&host, "failing").await;
    host.wait_for_log("describing").await;

    assert_eq!(host.terminate().await.code, Some(0));
}

#[tokio::test]
async fn compiling_does_not_hold_up_the_exit_and_leaves_no_compiler() {
    let cluster = Cluster::shared().await;
    let host = cluster.host().flag("--cache-dir", cluster.temp_dir());
    let modules = ["sample", "ingress", "replicator", "reloader", "misbehave"];
    let host = modules.iter().fold(host, |host, name| host.confined(name, json!({"paused": true})));
    let host = host.flag("--shutdown-timeout", "1h").start().await;
    let stopped = eventually("a compiler to be stopped", async || {
        let pid = compiler(host.pid())?;
        kill_process(Pid::from_raw(pid)?, Signal::STOP).ok().map(|()| pid)
    })
    .await;

    assert_eq!(host.terminate().await.code, Some(0));
    eventually("the compiler to end", async || is_compiling(stopped).is_none()).await;
}

#[tokio::test]
async fn frozen_and_looping_calls_are_cut_short_at_the_deadline_or_by_a_second_signal() {
    let cluster = Cluster::shared().await;
    cluster.apply(json!([source("frozen"), source("looping")])).await;
    let spin = json!({"do": "spin", "args": 3_600_000, "if": {"value": "${key.name}", "equals": "looping"}});
    let settings = endless(&cluster, json!([spin, latch()]));
    for (deadline, cause) in [("1s", "--shutdown-timeout"), ("1h", "a second signal")] {
        let proxy = cluster.proxy();
        let host = scripted(&cluster, &settings).through(&proxy);
        let host = host.flag("--shutdown-timeout", deadline).start_ready().await;
        eventually_eq("the calls", 2, async || host.logs_saying("scripted call").len()).await;
        proxy.freeze();

        host.signal(Signal::TERM);
        if deadline == "1h" {
            host.wait_for_log("shutting down").await;
            host.signal(Signal::INT);
        }
        assert_eq!(host.wait().await.code, Some(0));
        assert_eq!(host.logs_saying(&format!("calls cut short by {cause}")).len(), 1);
    }
}

//! Leader election between real processes.

use std::time::Instant;

use berth_tests::*;

const LEASES: &str = "leases.coordination.k8s.io";

/// Settings for a plugin that takes `steps` for each ConfigMap labelled `role=source`.
fn script(steps: Value) -> Value {
    let descriptor = json!({
        "watches": [
            {"name": "sources", "apiVersion": "v1", "kind": "ConfigMap", "labelSelector": "role=source"},
        ],
        "controllers": [{"name": "main", "primary": "sources"}],
        "writes": [{"apiVersion": "v1", "kind": "ConfigMap", "verbs": ["get", "create", "patch"]}],
    });
    json!({"config": {"descriptor": descriptor, "steps": steps, "quiet": true}})
}

fn target(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "${key.namespace}", "name": name})
}

/// A step that writes the ConfigMap `KEY-out`, which is new for each call.
fn write() -> Value {
    let body = config_map("${key.name}-out", json!({"call": "${call}"}));
    json!({"do": "api.apply", "args": target("${key.name}-out"), "body": body})
}

/// A step that lasts until the ConfigMap `latch` exists.
fn latch() -> Value {
    json!({"do": "api.get", "args": target("latch"), "until": "${last.value}"})
}

fn source(name: &str) -> Value {
    let mut source = config_map(name, json!({}));
    source["metadata"]["labels"] = json!({"role": "source"});
    source
}

/// A host with a proxy of its own, which shows all that it sends.
struct Replica {
    host: Host,
    proxy: Proxy,
}

impl Replica {
    async fn start(cluster: &Cluster, settings: &Value, flags: &[&str]) -> Self {
        let proxy = cluster.proxy();
        let builder = cluster.host().through(&proxy).confined("scripted", settings.clone());
        let builder = flags.iter().fold(builder.arg("--leader-elect"), HostBuilder::arg);
        Self { host: builder.start_ready().await, proxy }
    }

    async fn pair(cluster: &Cluster, settings: &Value, flags: &[&str]) -> (Self, Self) {
        let leader = Self::start(cluster, settings, flags).await;
        leader.wait_to_be("active").await;
        (leader, Self::start(cluster, settings, flags).await)
    }

    async fn wait_to_be(&self, state: &str) {
        self.host.wait_for_state("scripted", state).await;
    }

    async fn is(&self, state: &str) -> bool {
        self.host.plugin("scripted").await["state"] == state
    }

    async fn leadership(&self) -> Value {
        self.host.get("/v1/host").await.json()["leadership"].clone()
    }

    fn writes(&self) -> Vec<Request> {
        self.proxy.requests(Match::writes().resource("configmaps"))
    }

    fn claims(&self) -> Vec<Request> {
        self.proxy.requests(Match::writes().resource("leases"))
    }

    /// Waits until it has looked at the Lease `count` more times.
    async fn reads_lease(&self, count: usize) {
        let so_far = self.proxy.count(Match::get("leases"));
        self.proxy.wait_for_requests(Match::get("leases"), so_far + count).await;
    }
}

async fn holder(cluster: &Cluster) -> Value {
    cluster.get(LEASES, "berth").await["spec"]["holderIdentity"].clone()
}

/// The Lease as a stranger would hold it whose clock is `hours` off.
fn foreign_lease(seconds: u32, hours: i64) -> Value {
    let time = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours);
    let time = format!("{time:.6}");
    json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "berth", "labels": {"kept": "yes"}},
        "spec": {
            "holderIdentity": "stranger",
            "leaseDurationSeconds": seconds,
            "acquireTime": time,
            "renewTime": time,
        },
    })
}

#[tokio::test]
async fn a_second_replica_is_ready_as_a_standby_and_makes_no_calls() {
    let cluster = Cluster::shared().await;
    let (leader, standby) = Replica::pair(&cluster, &script(json!([write()])), &[]).await;

    cluster.create(source("a")).await;
    cluster.wait_exists("configmaps", "a-out").await;
    standby.reads_lease(2).await;
    let plugin = standby.host.plugin("scripted").await;
    assert_eq!(plugin["state"], "standby");
    assert_eq!(plugin["informers"][0]["objects"], 1);
    assert_eq!(standby.host.get("/readyz/started").await.status, 200);
    assert_eq!(standby.host.reconciles("scripted").await, 0);

    let identity = leader.leadership().await["identity"].clone();
    assert_eq!(holder(&cluster).await, identity);
    assert_eq!(standby.leadership().await["holder"], identity);
    for (replica, leads) in [(&leader, 1.0), (&standby, 0.0)] {
        let metrics = replica.host.metrics().await;
        assert_eq!(metrics.sum("leader_election_master_status", &[("name", "berth")]), Some(leads));
    }

    standby.host.terminate().await.success();
    assert_eq!(standby.proxy.count(Match::writes()), 0);
    assert_eq!(holder(&cluster).await, identity);
}

#[tokio::test]
async fn a_stopped_leader_finishes_its_call_and_only_then_hands_over_to_warm_caches() {
    let cluster = Cluster::shared().await;
    let (leader, standby) = Replica::pair(&cluster, &script(json!([latch(), write()])), &[]).await;
    cluster.create(source("a")).await;
    leader.proxy.wait_for_requests(Match::get("configmaps"), 1).await;

    leader.host.signal(Signal::TERM);
    leader.host.wait_for_readyz("[-]shutdown").await;
    let renewals = leader.claims().len();
    eventually("a renewal during the drain", async || leader.claims().len() > renewals).await;
    assert!(standby.is("standby").await);

    let lists = standby.proxy.count(Match::list("configmaps"));
    cluster.create(config_map("latch", json!({}))).await;
    leader.host.wait().await.success();
    let reads = standby.proxy.count(Match::get("leases"));
    let first = eventually("the standby to write", async || standby.writes().pop()).await;

    let (writes, release) = (leader.writes(), leader.claims().pop().unwrap());
    assert_eq!(release.json()["spec"]["holderIdentity"], Value::Null);
    assert_eq!(Vec::from_iter(writes.iter().map(|write| write.status)), [Some(201)]);
    assert!(writes[0].at < release.at && release.at < first.at);
    // Counted, not timed: it reads each second, and claims at the first read after the release.
    assert!(standby.proxy.count(Match::get("leases")) <= reads + 1);
    assert_eq!(standby.proxy.count(Match::list("configmaps")), lists);
    assert_eq!(cluster.get(LEASES, "berth").await["spec"]["leaseTransitions"], 1);
}

#[tokio::test]
async fn a_call_that_outlasts_the_shutdown_timeout_is_cut_short_and_the_lease_still_released() {
    let cluster = Cluster::shared().await;
    let settings = script(json!([latch(), write()]));
    let leader = Replica::start(&cluster, &settings, &["--shutdown-timeout=8s"]).await;
    cluster.create(source("a")).await;
    leader.proxy.wait_for_requests(Match::get("configmaps"), 1).await;

    leader.host.terminate().await.success();
    assert_eq!(leader.host.logs_saying("calls cut short by --shutdown-timeout").len(), 1);
    eventually_eq("the holder", Value::Null, async || holder(&cluster).await).await;
}

#[tokio::test]
async fn a_leader_that_cannot_release_its_lease_exits_all_the_same() {
    let cluster = Cluster::shared().await;
    let leader = Replica::start(&cluster, &script(json!([])), &["--shutdown-timeout=1s"]).await;
    leader.wait_to_be("active").await;

    let _frozen = leader.proxy.freeze();
    leader.host.terminate().await.success();
    assert_eq!(leader.host.logs_saying("lease not released; a standby will wait it out").len(), 1);
}

#[tokio::test]
async fn a_strangers_lease_lasts_its_own_duration_by_our_clock_whatever_its_timestamps() {
    let outwait = async |duration: u32, hours| {
        let cluster = Cluster::shared().await;
        cluster.create(foreign_lease(duration, hours)).await;
        let replica = Replica::start(&cluster, &script(json!([])), &[]).await;
        replica.wait_to_be("active").await;

        let first_read = replica.proxy.requests(Match::get("leases"))[0].at;
        assert!(replica.claims()[0].at - first_read >= seconds(duration.into()));
        let lease = cluster.get(LEASES, "berth").await;
        assert_eq!(lease["spec"]["leaseDurationSeconds"], 15);
        assert_eq!(lease["metadata"]["labels"]["kept"], "yes");
    };
    // The first looks long expired, and the second good for an hour.
    tokio::join!(outwait(18, -1), outwait(4, 1));
}

#[tokio::test]
async fn a_leader_steps_down_when_its_lease_is_taken_and_makes_it_again_when_it_is_deleted() {
    let cluster = Cluster::shared().await;
    let (leader, standby) = Replica::pair(&cluster, &script(json!([write()])), &[]).await;
    let identity = holder(&cluster).await;
    standby.reads_lease(2).await;

    cluster.delete(LEASES, "berth").await;
    assert_eq!(cluster.wait_exists(LEASES, "berth").await["spec"]["holderIdentity"], identity);
    cluster.create(source("a")).await;
    cluster.wait_exists("configmaps", "a-out").await;
    assert_eq!(standby.proxy.count(Match::writes()), 0);

    cluster.apply(foreign_lease(3600, 0)).await;
    leader.wait_to_be("standby").await;
    assert_eq!(leader.leadership().await["holder"], "stranger");
}

/// A leader with 5,000 writes to make, more than a test ever gives it time for.
async fn busy_pair(cluster: &Cluster) -> (Replica, Replica) {
    let mut step = write();
    (step["each"], step["body"]["data"]["item"]) = (json!(625), json!("${item|text}"));
    let mut settings = script(json!([step]));
    (settings["workers"], settings["limits"]) = (json!(8), json!({"timeout": "5m", "cpu": "1m"}));
    let (leader, standby) = Replica::pair(cluster, &settings, &[]).await;
    for replica in [&leader, &standby] {
        replica.proxy.delay(Match::writes().resource("configmaps"), seconds(1) / 4);
    }
    cluster.create_all((0..8).map(|key| source(&format!("key-{key}")))).await;
    leader.proxy.wait_for_requests(Match::writes().resource("configmaps"), 16).await;
    (leader, standby)
}

#[tokio::test]
async fn a_busy_leader_keeps_its_lease_but_stops_writing_when_renewals_are_blocked() {
    let cluster = Cluster::shared().await;
    let (leader, standby) = busy_pair(&cluster).await;
    let renewals = leader.claims().len();
    leader.proxy.wait_for_requests(Match::writes().resource("leases"), renewals + 6).await;
    assert_eq!(leader.host.logs_saying("became the leader").len(), 1);
    assert!(leader.is("active").await && standby.is("standby").await);

    let blocked = leader.proxy.hold(Match::any().resource("leases"));
    leader.wait_to_be("standby").await;
    let first =
        eventually("the standby to write", async || standby.writes().first().cloned()).await;
    assert!(leader.writes().iter().all(|write| write.at < first.at));
    assert_eq!(leader.host.readyz().await.status, 200);
    assert!(leader.leadership().await["error"].is_string());

    blocked.lift().await;
    let written = leader.writes().len();
    standby.host.kill().await;
    cluster.patch(LEASES, "berth", json!({"spec": {"holderIdentity": null}})).await;
    eventually("the old leader to write again", async || leader.writes().len() > written).await;
}

#[tokio::test]
async fn a_leader_that_was_frozen_past_its_deadline_begins_no_write_when_it_wakes() {
    let cluster = Cluster::shared().await;
    let (leader, standby) = busy_pair(&cluster).await;
    // Frozen while each call waits for a reply, so that each wakes with a write to make.
    let held = leader.proxy.hold_reply(Match::writes().resource("configmaps"));
    held.wait_for_hits(8).await;
    leader.host.signal(Signal::STOP);
    held.lift().await;
    eventually("the standby to write", async || !standby.writes().is_empty()).await;

    let woken = Instant::now();
    leader.host.signal(Signal::CONT);
    leader.wait_to_be("standby").await;
    leader.reads_lease(2).await;
    assert!(leader.writes().iter().all(|write| write.at < woken));
    assert_eq!(holder(&cluster).await, standby.leadership().await["identity"]);
}

#[tokio::test]
async fn a_replica_without_rights_to_its_lease_says_so_and_leads_once_it_has_them() {
    let cluster = Cluster::shared().await;
    let user = cluster.user(json!([])).await;
    let lease = format!("{}/chosen", cluster.namespace());
    let builder = cluster.host().user(user.access()).env("BERTH_LEADER_ELECT", "true");
    let host = builder.flag("--lease", &lease).start().await;

    host.wait_for_log("cannot read or write the lease").await;
    let status = berth(["status", "--url", &host.url("")]).run().await.stdout;
    assert!(status.contains("LeaseFailed") && status.contains("forbidden"), "{status}");

    let verbs = ["get", "create", "update"];
    let rule =
        json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": verbs});
    user.set_rules(json!([rule])).await;
    assert_eq!(host.wait_for_log("became the leader").await["lease"], lease);
}

#[tokio::test]
async fn a_bad_lease_name_or_a_lease_without_election_is_refused() {
    for (flags, complaint) in [
        (["--leader-elect", "--lease=a/b/c"], "NAMESPACE/NAME"),
        (["--require-grants", "--lease=a/b"], "--leader-elect"),
    ] {
        let output = berth(["run", "--plugins=."]).args(flags).run().await;
        assert_eq!(output.code, Some(2));
        assert!(output.stderr.contains(complaint), "{}", output.stderr);
    }
}

//! What plugins and replicas feel of each other.

use berth_tests::bench::{timed, until, variant};
use berth_tests::*;

use crate::table::{row, spread};

fn misbehaving(name: &str, mode: &str) -> Value {
    let mut object = config_map(name, json!({}));
    object["metadata"]["labels"] = json!({"berth.dev/misbehave": mode});
    object
}

/// Makes a change, and waits for the plugin's answer to it.
pub async fn answered(cluster: &Cluster, name: &str) {
    cluster.create(misbehaving(name, "ok")).await;
    until("the plugin's write", async || {
        cluster.get("configmaps", name).await["metadata"]["annotations"]["berth.dev/seen"] == "true"
    })
    .await;
}

pub async fn reload() {
    let cluster = Cluster::shared().await;
    let host = cluster.host().confined("sample", json!({})).start_ready().await;
    let modules = Vec::from_iter((0..10).map(|_| variant("sample", fastrand::u64(..))));
    for (what, target) in [
        ("a new module, with its compilation", "1 s and that"),
        ("a module compiled before", "1 s"),
    ] {
        let mut times = Vec::new();
        for module in &modules {
            let before = host.plugin("sample").await["digest"].clone();
            host.put_file("sample.wasm", module);
            let live = async || {
                let status = host.plugin("sample").await;
                status["digest"] != before && status["state"] == "active"
            };
            times.push(until("the reload", live).await);
        }
        row(&format!("Reload of {what}"), spread(times), target);
    }
}

pub async fn beside_loops() {
    let cluster = Cluster::shared().await;
    let loops = cluster.new_namespace(json!({})).await;
    loops.create_all((0..4).map(|n| misbehaving(&format!("loop-{n}"), "loop"))).await;
    let endless =
        json!({"namespaces": [loops.namespace()], "limits": {"cpu": "1h", "timeout": "1h"}});
    let names = Vec::from_iter((0..8).map(|n| format!("loop-{n}")));
    let add = |host: HostBuilder, name: &String| {
        host.plugin_as(name, "misbehave").settings(name, &endless)
    };
    let host =
        names.iter().fold(cluster.host().confined("misbehave", json!({})), add).start_ready().await;
    for name in &names {
        host.wait_for_plugin(name, |status| status["controllers"][0]["running"] == 4).await;
    }
    let (mut changes, mut probes) = (Vec::new(), Vec::new());
    for n in 0..300 {
        changes.push(timed(answered(&cluster, &format!("change-{n}"))).await.1);
        let (reply, time) = timed(host.get("/readyz")).await;
        assert_eq!(reply.body, "ok");
        probes.push(time);
    }
    row(
        "From a change to its write, beside 8 plugins looping on 32 workers",
        spread(changes),
        "p99 250 ms",
    );
    row("`/readyz` beside them", spread(probes), "p99 50 ms");
}

pub async fn takeover() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let replica =
        cluster.host().through(&proxy).confined("misbehave", json!({})).arg("--leader-elect");
    let mut leader = replica.start_ready().await;
    leader.wait_for_state("misbehave", "active").await;
    let mut times = Vec::new();
    for n in 0..10 {
        let standby = replica.start_ready().await;
        tokio::time::sleep(std::time::Duration::from_millis(fastrand::u64(..2000))).await;
        let lists = proxy.count(Match::list("configmaps"));
        let handover = async {
            leader.terminate().await.success();
            answered(&cluster, &format!("change-{n}")).await;
        };
        times.push(timed(handover).await.1);
        assert_eq!(proxy.count(Match::list("configmaps")), lists, "no new list");
        leader = standby;
    }
    row("From SIGTERM of the leader to the standby's first write", spread(times), "3 s");
}

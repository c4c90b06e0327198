//! What tenants cost that each watch something else, and what a greedy one can take.

use std::time::Duration;

use berth_tests::bench::{pods, timed, until};
use berth_tests::*;

use crate::sharing::answered;
use crate::table::{mib, micros, ms, row};

const PODS: usize = 10_000;
const PLUGINS: usize = 50;
const UPDATES: usize = 500;

/// Under a name that no plugin can have, the module does not also run by itself.
const MODULE: &str = "the_script.wasm";

/// Of a plugin with a key for each object of `kind` that `selector` admits.
pub fn keyed(kind: &str, selector: &str, steps: Value) -> Value {
    let watch =
        json!({"name": "main", "apiVersion": "v1", "kind": kind, "labelSelector": selector});
    let descriptor =
        json!({"watches": [watch], "controllers": [{"name": "main", "primary": "main"}]});
    json!({"config": {"quiet": true, "descriptor": descriptor, "steps": steps}})
}

pub fn host_of(cluster: &Cluster, plugins: impl IntoIterator<Item = Value>) -> HostBuilder {
    let host = cluster.host().file(MODULE, module("scripted"));
    plugins.into_iter().enumerate().fold(host, |host, (n, mut settings)| {
        settings["module"] = MODULE.into();
        host.settings(&format!("plugin-{n}"), settings)
    })
}

pub async fn calls(host: &Host) -> usize {
    host.plugins().await.iter().filter_map(|it| it["reconciles"]["success"].as_u64()).sum::<u64>()
        as usize
}

/// Waits until the host has all but stopped working. It asks nothing of the host, as that costs CPU.
pub async fn rest(host: &Host) {
    let mut last = Duration::MAX;
    until("the host to rest", async || {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let before = std::mem::replace(&mut last, host.usage().cpu);
        before <= last && last - before <= Duration::from_millis(20)
    })
    .await;
}

pub async fn selectors() {
    let cluster = Cluster::own().await;
    cluster.create_all((0..PODS).map(pods::pod)).await;
    // Each has nine thousands of the ten, and none covers another.
    let own = |n: usize| format!("thousand!={},team!=t{n}", n % 10);
    let mut costs = Vec::new();
    for (round, selector) in
        [&(|_| own(0)) as &dyn Fn(usize) -> String, &own].into_iter().enumerate()
    {
        let host = host_of(&cluster, (0..PLUGINS).map(|n| keyed("Pod", &selector(n), json!([]))))
            .start()
            .await;
        until("the first calls", async || calls(&host).await >= PLUGINS * PODS / 10 * 9).await;
        rest(&host).await;
        tokio::time::sleep(seconds(5)).await;
        let (before, called) = (host.usage(), calls(&host).await);
        for n in 0..UPDATES {
            let patch = json!({"metadata": {"annotations": {"round": round.to_string()}}});
            cluster.patch("pods", &pods::name(n * PODS / UPDATES), patch).await;
        }
        rest(&host).await;
        costs.push((before.rss, (host.usage().cpu - before.cpu) / UPDATES as u32));
        assert_eq!(
            calls(&host).await - called,
            UPDATES * PLUGINS / 10 * 9,
            "a call of each that selects it"
        );
    }
    let [(same, same_cpu), (own, own_cpu)] = costs[..] else {
        unreachable!("there were two rounds")
    };
    let measured =
        format!("{:.2} times: {} against {}", own as f64 / same as f64, mib(own), mib(same));
    row(
        "RSS of 50 plugins on 10,000 Pods, each with its own selector, against one selector",
        measured,
        "1.6 times",
    );
    let measured = format!(
        "{:.2} times: {} against {}",
        own_cpu.div_duration_f64(same_cpu),
        micros(own_cpu),
        micros(same_cpu)
    );
    row("Their CPU for an update and its 45 calls", measured, "1.5 times");
}

pub async fn greed() {
    let cluster = Cluster::own().await;
    let neighbour =
        || cluster.host().confined("misbehave", json!({})).file(MODULE, module("scripted"));
    let with = async |host: &Host, mut settings: Value| {
        settings["module"] = MODULE.into();
        host.put_settings("greedy", settings);
        until("the plugin", async || host.plugin("greedy").await["state"] == "active").await
    };

    greedy::create_secrets(&cluster, 50, 105_000).await;
    let host = neighbour().start_ready().await;
    let before = host.usage().rss;
    host.reset_peak_rss();
    with(&host, greedy::copies(cluster.namespace())).await;
    rest(&host).await;
    let (kept, peak) = (mib(host.usage().rss - before), mib(host.usage().peak_rss - before));
    row(
        "RSS for 100 different watches of 5 MiB of Secrets",
        format!("{kept} (peak {peak})"),
        "under 30 MiB",
    );
    drop(host);

    let host = neighbour().start_ready().await;
    let time = with(&host, greedy::watches()).await;
    let measured =
        format!("{} open files; synced in {:.1} s", host.usage().files, time.as_secs_f64());
    row("6 kinds in 200 namespaces", measured, "under 64 sockets");
    drop(host);

    let mut waits = Vec::new();
    for count in [1, 256] {
        let (host, mut times) = (neighbour().start_ready().await, Vec::new());
        with(&host, greedy::controllers(count)).await;
        for n in 0..200 {
            times.push(timed(answered(&cluster, &format!("change-{count}-{n}"))).await.1);
        }
        times.sort();
        waits.push([times[100], times[198]]);
    }
    let [median, p99] = [0, 1].map(|at| {
        let (one, many) = (waits[0][at], waits[1][at]);
        format!("{:.1} times: {} against {}", many.div_duration_f64(one), ms(many), ms(one))
    });
    row(
        "From a change to its write, beside 256 busy controllers, against one",
        format!("median {median}; p99 {p99}"),
        "3 times",
    );
}

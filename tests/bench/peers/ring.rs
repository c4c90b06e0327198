//! A hundred controllers pass a value from namespace to namespace.

use berth_tests::bench::timed;
use berth_tests::{config_map, json, unique};

use crate::Bench;
use crate::contender::Contender::{Berth, BerthReusing, Go, Kube};
use crate::contender::{Running, Work};
use crate::memory::Gauge;
use crate::stream::Stream;

const RING: Work<'static> = Work::new("ring", 100);
const LAPS: usize = 11;

pub async fn run(bench: &mut Bench) {
    let cluster = &bench.cluster;
    for name in (0..RING.controllers).map(|n| format!("ring-{n}")) {
        cluster
            .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await;
        cluster.within(&name).create(config_map("token", json!({"value": ""}))).await;
    }
    let first = cluster.within("ring-0");
    first.create(config_map("result", json!({"value": ""}))).await;
    // Fills the compile cache.
    drop(Running::start(cluster, Berth, RING).await);

    for contender in bench.turns([Berth, Go, Kube, BerthReusing]) {
        let (running, gauge) = Gauge::start(&bench.cluster, contender, RING).await;
        running.wait_for_calls(RING.controllers).await;
        let mut stream = Stream::open(&first, "configmaps", "metadata.name=result").await;
        let mut times = Vec::new();
        for _ in 0..LAPS {
            let value = unique("lap");
            let lap = async {
                first.patch("configmaps", "token", json!({"data": {"value": value}})).await;
                stream.until(&[&format!("\"value\":\"{value}\"")]).await;
            };
            times.push(timed(lap).await.1);
        }
        times.sort();
        bench.results.add("ring-time", contender, times[LAPS / 2].as_secs_f64());
        bench.results.add_memory("ring-memory", contender, gauge.read(&running).await);
    }
}

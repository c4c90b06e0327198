//! Controllers that cache Pods.

use berth_tests::bench::pods;
use berth_tests::{Api, json, unique};
use futures_util::{StreamExt, stream};

use crate::Bench;
use crate::contender::Contender::{Berth, BerthReusing, Go, GoApart, Kube};
use crate::contender::{Running, Work};
use crate::memory::Gauge;

const ONE: Work<'static> = Work::new("pods", 1);
const FLEET: Work<'static> = Work::new("pods", 20);
const UPDATES: usize = 10_000;

/// Changes as many Pods as there are, up to [`UPDATES`], once each. Says how many.
pub async fn churn(api: &Api, count: usize) -> usize {
    let patch = &json!({"metadata": {"annotations": {"churn": unique("round")}}});
    let update = async |n| drop(api.patch("pods", &pods::name(n), patch.clone()).await);
    stream::iter(0..count.min(UPDATES)).map(update).buffer_unordered(16).count().await
}

pub async fn sync(bench: &mut Bench, count: usize) {
    // Fills the compile cache.
    drop(Running::start(&bench.cluster, Berth, ONE).await);
    for contender in bench.turns([Berth, Go, Kube]) {
        let running = Running::launch(&bench.cluster, contender, ONE).await;
        let time = running.synced().await;
        running.wait_for_calls(count).await;
        bench.results.add("sync-time", contender, time.as_secs_f64());
    }
}

pub async fn cache(bench: &mut Bench, count: usize) {
    drop(Running::start(&bench.cluster, Berth, ONE).await);
    for contender in bench.turns([Berth, Go, BerthReusing]) {
        let (running, gauge) = Gauge::start(&bench.cluster, contender, ONE).await;
        running.wait_for_calls(count).await;
        running.wait_for_calls(count + churn(&bench.cluster, count).await).await;
        bench.results.add("cache-cpu", contender, running.cpu().as_secs_f64());
        bench.results.add_memory("cache-memory", contender, gauge.read(&running).await);
    }
}

/// Only memory is measured, so the three run at once and take the same updates.
pub async fn fleet(bench: &mut Bench, count: usize) {
    drop(Running::start(&bench.cluster, Berth, FLEET).await);
    for round in &bench.rounds([Berth, Go, GoApart]) {
        let mut all = Vec::new();
        for contender in round {
            let (running, gauge) = Gauge::start(&bench.cluster, *contender, FLEET).await;
            running.wait_for_calls(count * FLEET.controllers).await;
            all.push((running, gauge));
        }
        let updates = churn(&bench.cluster, count).await;
        for (running, _) in &all {
            running.wait_for_calls((count + updates) * FLEET.controllers).await;
        }
        // None ends before all are read, as that would change the others' share of their code.
        let mut readings = Vec::new();
        for (running, gauge) in all {
            readings.push((gauge.read(&running).await, running));
        }
        for (reading, running) in readings {
            bench.results.add_memory("fleet-memory", running.contender, reading);
        }
    }
}

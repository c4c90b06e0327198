//! A controller that reads only the images of Pods, while their statuses keep changing.

use berth_tests::bench::pods;
use berth_tests::{Api, json, unique};
use futures_util::{StreamExt, stream};

use crate::Bench;
use crate::contender::Contender::{Berth, BerthReusing, Go, GoUsual};
use crate::contender::{Running, Work};
use crate::memory::Gauge;

const IMAGES: Work<'static> = Work::new("images", 1);
const UPDATES: usize = 5;

async fn report(api: &Api, count: usize, step: usize) {
    let update =
        async |n| drop(api.patch_status("pods", &pods::name(n), pods::status(n, step)).await);
    stream::iter(0..count).map(update).buffer_unordered(16).count().await;
}

/// Two contenders run at once, and take the same updates. They are never the same program, whose
/// code each would be charged only half of.
pub async fn run(bench: &mut Bench, count: usize) {
    report(&bench.cluster, count, 0).await;
    // Fills the compile cache.
    drop(Running::start(&bench.cluster, Berth, IMAGES).await);
    let pairs = bench.rounds([Berth, Go]).into_iter().chain(bench.rounds([BerthReusing, GoUsual]));
    for (round, contenders) in pairs.filter(|it| !it.is_empty()).enumerate() {
        let (api, mut all) = (&bench.cluster, Vec::new());
        for contender in contenders {
            let (running, gauge) = Gauge::start(api, contender, IMAGES).await;
            running.wait_for_calls(count).await;
            all.push((running, gauge));
        }
        for step in 1..=UPDATES {
            report(api, count, round * UPDATES + step).await;
        }
        // Whoever is called for this has seen all before it.
        let mut spec = api.get("pods", &pods::name(0)).await["spec"].take();
        spec["containers"][0]["image"] = unique("example.com/next").into();
        api.patch("pods", &pods::name(0), json!({"spec": spec})).await;
        let mut readings = Vec::new();
        for (running, gauge) in all {
            let updates = if running.contender == GoUsual { count * UPDATES } else { 0 };
            running.wait_for_calls(count + updates + 1).await;
            assert_eq!(running.calls().await, count + updates + 1, "{:?}", running.contender);
            readings.push((running.cpu(), gauge.read(&running).await, running));
        }
        for (cpu, reading, running) in readings {
            bench.results.add("churn-cpu", running.contender, cpu.as_secs_f64());
            bench.results.add_memory("churn-memory", running.contender, reading);
        }
    }
}

//! The Go peer's own controllers, as processes and as plugins.

use std::time::Instant;

use berth_tests::bench::until;
use berth_tests::{json, repository_file, seconds};

use crate::contender::Contender::{Berth, Go, GoApart};
use crate::contender::{Running, Work, host};
use crate::memory::Gauge;
use crate::{Bench, foos, pods};

const ONE: Work<'static> = Work { is_operator: true, ..Work::new("pods", 1) };
const FIVE: Work<'static> = Work { controllers: 5, ..ONE };
const FOOS: usize = 1000;

/// Has the modules compiled, one more at a time.
async fn compile(bench: &Bench) {
    for controllers in 1..=FIVE.controllers {
        drop(Running::start(&bench.cluster, Berth, Work { controllers, ..FIVE }).await);
    }
}

/// Five operators on `count` Pods. The measures' names end in `suffix`.
pub async fn five(bench: &mut Bench, count: usize, suffix: &str) {
    compile(bench).await;
    for contender in bench.turns([Berth, GoApart]) {
        let (running, gauge) = Gauge::start(&bench.cluster, contender, FIVE).await;
        running.wait_for_calls(count * FIVE.controllers).await;
        let updates = pods::churn(&bench.cluster, count).await;
        running.wait_for_calls((count + updates) * FIVE.controllers).await;
        if count == 0 {
            // Each has published its metrics by then.
            tokio::time::sleep(seconds(7)).await;
        } else {
            bench.results.add("operators-cpu", contender, running.cpu().as_secs_f64());
        }
        let reading = gauge.read(&running).await;
        bench.results.add_memory(&format!("operators-memory{suffix}"), contender, reading);
    }
}

/// Until one operator is ready, on an empty cluster. The cold start is measured once.
pub async fn start(bench: &mut Bench) {
    drop(Running::start(&bench.cluster, Berth, ONE).await);
    for contender in bench.turns([Berth, Go]) {
        let time = Running::launch(&bench.cluster, contender, ONE).await.synced().await;
        bench.results.add("operator-start", contender, time.as_secs_f64());
        if contender == Go {
            bench.results.add("operator-start-cold", Go, time.as_secs_f64());
        }
    }
    let cold = host(&bench.cluster, ONE).flag("--cache-dir", bench.cluster.temp_dir());
    let (began, host) = (Instant::now(), cold.start().await);
    until("its compiling", async || host.get("/readyz").await.status == 200).await;
    bench.results.add("operator-start-cold", Berth, began.elapsed().as_secs_f64());
}

/// The CPU for a new Foo, and for a reconcile that changes nothing, each with its events.
pub async fn reconcile(bench: &mut Bench) {
    bench.cluster.install_crds(repository_file("plugins/sample/crd.yaml")).await;
    for contender in bench.turns([Berth, Go]) {
        let api = bench.cluster.new_namespace(json!({})).await;
        let work = Work { role: "foos", namespace: api.namespace(), ..ONE };
        let running = Running::start(&bench.cluster, contender, work).await;
        let idle = running.cpu();
        foos::create(&api, FOOS).await;
        let cpu = (running.cpu() - idle).as_secs_f64();
        bench.results.add("operator-converge-cpu", contender, cpu * 1e3 / FOOS as f64);
        drop(running);

        let running =
            Running::start(&bench.cluster, contender, Work { resync: "2s", ..work }).await;
        running.wait_for_calls(FOOS).await;
        let before = foos::versions(&api).await;
        let (calls, cpu) = (running.calls().await, running.cpu());
        tokio::time::sleep(seconds(8)).await;
        let (calls, cpu) = (running.calls().await - calls, running.cpu() - cpu);
        assert!(calls >= 2 * FOOS, "{calls} reconciles are too few for a resync every 2 s");
        assert!(foos::versions(&api).await == before, "a resync has changed something");
        bench.results.add("operator-resync-cpu", contender, cpu.as_secs_f64() * 1e3 / calls as f64);
    }
}

//! The sample controller: a Deployment and a status for each Foo.

use std::time::Duration;

use berth_tests::bench::timed;
use berth_tests::{Api, Value, json, repository_file, seconds};

use crate::Bench;
use crate::contender::Contender::{Berth, BerthReusing, Go};
use crate::contender::{Running, Work};
use crate::stream::Stream;

const FOOS: &str = "foos.samplecontroller.k8s.io";
const NEW: usize = 2000;
const KEYS: usize = 10_000;
const CHANGES: usize = 300;

fn example(n: usize) -> Value {
    let (name, version) = (format!("foo-{n}"), "samplecontroller.k8s.io/v1alpha1");
    let spec = json!({"deploymentName": name, "replicas": 1});
    json!({"apiVersion": version, "kind": "Foo", "metadata": {"name": name}, "spec": spec})
}

/// Creates `count` Foos, and waits until each has its status, which is written last.
pub async fn create(api: &Api, count: usize) {
    let mut stream = Stream::open(api, FOOS, "").await;
    let answered = async {
        for _ in 0..count {
            stream.until(&["\"availableReplicas\":0"]).await;
        }
    };
    tokio::join!(api.create_all((0..count).map(example)), answered);
}

pub async fn versions(api: &Api) -> Vec<Value> {
    let objects = api.list(FOOS).await.into_iter().chain(api.list("deployments.apps").await);
    objects.map(|object| object["metadata"]["resourceVersion"].clone()).collect()
}

pub async fn converge(bench: &mut Bench) {
    bench.cluster.install_crds(repository_file("plugins/sample/crd.yaml")).await;
    // The API server is slower with the first objects of a kind.
    let api = bench.cluster.new_namespace(json!({})).await;
    let work = Work { namespace: api.namespace(), ..Work::new("foos", 1) };
    let warming = Running::start(&bench.cluster, Berth, work).await;
    create(&api, NEW).await;
    drop(warming);
    for contender in bench.turns([Berth, Go, BerthReusing]) {
        let api = bench.cluster.new_namespace(json!({})).await;
        let work = Work { namespace: api.namespace(), ..Work::new("foos", 1) };
        let running = Running::start(&bench.cluster, contender, work).await;
        let idle = running.cpu();
        let ((), time) = timed(create(&api, NEW)).await;
        bench.results.add("converge-time", contender, time.as_secs_f64());
        bench.results.add("converge-cpu", contender, (running.cpu() - idle).as_secs_f64());
        assert_eq!(api.list("deployments.apps").await.len(), NEW);
        assert_eq!(api.list(FOOS).await.iter().filter(|it| it["status"].is_object()).count(), NEW);
    }
}

pub async fn resync(bench: &mut Bench) {
    bench.cluster.install_crds(repository_file("plugins/sample/crd.yaml")).await;
    let api = bench.cluster.new_namespace(json!({})).await;
    let work = Work { namespace: api.namespace(), ..Work::new("foos", 1) };
    let filling = Running::start(&bench.cluster, Berth, work).await;
    create(&api, KEYS).await;
    drop(filling);

    for (turn, contender) in bench.turns([Berth, Go, BerthReusing]).into_iter().enumerate() {
        let running =
            Running::start(&bench.cluster, contender, Work { resync: "2s", ..work }).await;
        running.wait_for_calls(KEYS).await;
        let before = versions(&api).await;
        let (calls, cpu) = (running.calls().await, running.cpu());
        tokio::time::sleep(seconds(10)).await;
        let (calls, cpu) = (running.calls().await - calls, running.cpu() - cpu);
        assert!(calls >= 2 * KEYS, "{calls} reconciles are too few for a resync every 2 s");
        assert!(versions(&api).await == before, "a resync has changed something");
        bench.results.add("resync-cpu", contender, cpu.as_secs_f64() * KEYS as f64 / calls as f64);

        let (mut stream, mut times) =
            (Stream::open(&api, "deployments.apps", "").await, Vec::new());
        for n in 0..CHANGES {
            let (name, patch) = (format!("foo-{n}"), json!({"spec": {"replicas": turn + 2}}));
            let parts = [&*format!("\"name\":\"{name}\""), &format!("\"replicas\":{}", turn + 2)];
            times.push(
                timed(async { tokio::join!(api.patch(FOOS, &name, patch), stream.until(&parts)) })
                    .await
                    .1,
            );
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        times.sort();
        bench.results.add("latency-p99", contender, times[CHANGES * 99 / 100].as_secs_f64() * 1e3);
    }
}

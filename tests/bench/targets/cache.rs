//! What caches and tracked reads cost.

use std::time::Duration;

use berth_tests::bench::{pods, until};
use berth_tests::*;

use crate::table::{mib, micros, ms, row};

const PODS: usize = 10_000;
const CHANGES: usize = 1000;

/// A plugin with a key for each selected Pod, which reads `reads` ConfigMaps of its own.
fn reader(selector: &str, reads: usize) -> Value {
    let watches = json!([
        {"name": "pods", "apiVersion": "v1", "kind": "Pod", "labelSelector": selector},
        {"name": "maps", "apiVersion": "v1", "kind": "ConfigMap"},
    ]);
    let descriptor =
        json!({"watches": watches, "controllers": [{"name": "main", "primary": "pods"}]});
    let args =
        json!({"watch": "maps", "namespace": "${key.namespace}", "name": "${key.name}-${item}"});
    let steps = json!([{"do": "cache.get", "each": reads, "args": args}]);
    json!({"config": {"quiet": true, "descriptor": descriptor, "steps": steps}})
}

/// A host that has called each of `keys` keys of each plugin once.
async fn settled(cluster: &Cluster, plugins: usize, settings: &Value, keys: usize) -> Host {
    let names = Vec::from_iter((0..plugins).map(|n| format!("reader-{n}")));
    let add = |host: HostBuilder, name: &String| {
        host.plugin_as(name, "scripted").settings(name, settings)
    };
    let host = names.iter().fold(cluster.host(), add).start_ready().await;
    for name in &names {
        until("the first calls", async || host.reconciles(name).await >= keys as u64).await;
    }
    host
}

pub async fn pods() {
    let cluster = Cluster::own().await;
    cluster.create_all((0..PODS).map(pods::pod)).await;
    let sizes = cluster.list_by("pods", "thousand=0", "").await;
    let size = sizes.iter().map(|pod| pod.to_string().len()).sum::<usize>() / sizes.len();

    let host = settled(&cluster, 1, &reader("", 0), PODS).await;
    let plain = host.usage();
    let memory = format!("{} (peak {})", mib(plain.rss), mib(plain.peak_rss));
    row(&format!("RSS with 10,000 Pods of {size} bytes cached"), memory, "under 80 MiB");
    drop(host);

    let host = settled(&cluster, 10, &reader("", 0), PODS).await;
    let metrics = cluster.request(::http::Method::GET, "/metrics", None).await;
    let labels = [("resource", "pods"), ("verb", "WATCH")];
    let open = Metrics::parse(metrics.body).sum("apiserver_longrunning_requests", &labels);
    let memory = mib(host.usage().rss);
    drop(host);
    // The API server watches Pods itself, so what counts is how many end with the host.
    tokio::time::sleep(seconds(1)).await;
    let metrics = cluster.request(::http::Method::GET, "/metrics", None).await;
    let others = Metrics::parse(metrics.body).sum("apiserver_longrunning_requests", &labels);
    let watches = open.unwrap_or_default() - others.unwrap_or_default();
    row("Watches of those Pods for ten plugins", format!("{watches}, in {memory}"), "1");

    let host = settled(&cluster, 1, &reader("", 3), PODS).await;
    let tracking = host.usage().rss.saturating_sub(plain.rss) / PODS as u64;
    row("Memory for a key's three tracked reads", format!("{tracking} bytes"), "under 1 KiB");
    let many = cost_of_a_change(&cluster, host, 0).await;
    let host = settled(&cluster, 1, &reader("thousand=0", 3), 1000).await;
    let few = cost_of_a_change(&cluster, host, 1).await;
    let costs = format!("{} at 1,000 keys, {} at 10,000", micros(few), micros(many));
    row("CPU for a change and the one call that it causes", costs, "no growth");
}

async fn cost_of_a_change(cluster: &Cluster, host: Host, read: usize) -> Duration {
    let (calls, cpu) = (host.reconciles("reader-0").await, host.usage().cpu);
    let change = |n| config_map(&format!("{}-{read}", pods::name(n)), json!({}));
    cluster.create_all((0..CHANGES).map(change)).await;
    tokio::time::sleep(seconds(1)).await;
    let cost = (host.usage().cpu - cpu) / CHANGES as u32;
    assert_eq!(host.reconciles("reader-0").await - calls, CHANGES as u64, "one reader a change");
    cost
}

pub async fn replication() {
    let cluster = Cluster::own().await;
    let namespace = |n| {
        let metadata = json!({"name": format!("team-{n}"), "labels": {"tier": "team"}});
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    };
    cluster.create_all((0..2000).map(namespace)).await;
    let host = cluster.host().plugin("replicator").start_ready().await;
    let mut source = config_map("shared", json!({"text": "x".repeat(4096)}));
    source["metadata"]["annotations"] = json!({"berth.dev/replicate-to": "tier=team"});
    cluster.create(source).await;
    let time = until("the copies", async || {
        host.plugin("replicator").await["usage"]["writes"].as_u64() >= Some(2000)
    })
    .await;
    let copies = cluster.everywhere().list_by("configmaps", "", "metadata.name=shared").await;
    let status = host.plugin("replicator").await;
    assert_eq!((copies.len(), &status["reconciles"]["error"]), (2001, &json!(0)));
    let cpu = Duration::from_secs_f64(status["usage"]["cpuSeconds"].as_f64().unwrap_or_default());
    let memory = mib(status["usage"]["peakMemoryBytes"].as_u64().unwrap_or_default());
    let measured = format!("{:.1} s, {} of CPU, {memory}", time.as_secs_f64(), ms(cpu));
    row("One ConfigMap to 2,000 namespaces", measured, "within 30 s, 2 s and 64 MiB");
}

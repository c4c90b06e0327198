//! A validator that holds the Foos of each namespace to a budget, called by the API server.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_tests::bench::{timed, until, variant};
use berth_tests::*;

use crate::Bench;
use crate::contender::Contender::{Berth, Go};
use crate::contender::{Work, peer_command};

const CONFIGURATIONS: &str = "validatingwebhookconfigurations.admissionregistration.k8s.io";
const VERSION: &str = "samplecontroller.k8s.io/v1alpha1";
const NAMESPACES: usize = 50;
/// In each namespace, with one replica each. The budget is 25.
const FOOS: usize = 20;
const LOOPING: usize = 8;

pub async fn run(bench: &mut Bench, requests: usize) {
    let cluster = &bench.cluster;
    fill(cluster).await;
    // Fills the compile cache, and shows what Berth registers, so that the peer gets the same.
    let host = berth(cluster).await;
    let registered = cluster.list(CONFIGURATIONS).await.remove(0)["webhooks"][0].take();
    drop(host);
    unregister(cluster).await;

    for contender in bench.turns([Berth, Go]) {
        if contender == Berth {
            let host = berth(cluster).await;
            bench.results.add_latency("admission", "", Berth, measure(cluster, requests).await);
            start_looping(&host).await;
            bench.results.add_latency(
                "admission",
                "-busy",
                Berth,
                measure(cluster, requests).await,
            );
            wait_for_loops(&host).await;
        } else {
            let _peer = peer(cluster, registered.clone()).await;
            bench.results.add_latency("admission", "", Go, measure(cluster, requests).await);
        }
        unregister(cluster).await;
    }
}

async fn fill(cluster: &Cluster) {
    cluster.install_crds(repository_file("plugins/sample/crd.yaml")).await;
    for name in (0..NAMESPACES).map(|n| format!("budget-{n}")) {
        let object = |n| {
            let metadata = json!({"namespace": name, "name": format!("foo-{n}")});
            let spec = json!({"deploymentName": "first", "replicas": 1});
            json!({"apiVersion": VERSION, "kind": "Foo", "metadata": metadata, "spec": spec})
        };
        cluster
            .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await;
        cluster.create_all((0..FOOS).map(object)).await;
    }
}

async fn berth(cluster: &Cluster) -> Host {
    let settings = json!({"config": {"budget": {}}, "allow": {"webhooks": true}});
    let host = cluster.host().plugin("bench").settings("bench", settings);
    let host = host.webhooks().start_ready().await;
    wait_for_hook(cluster).await;
    host
}

async fn peer(cluster: &Cluster, mut hook: Value) -> Process {
    let (identity, directory) = (Identity::generate(), cluster.temp_dir());
    let port = ReservedPort::new().expect("a loopback port is free").address().port();
    write_atomically(&directory.join("tls.crt"), &identity.certificate);
    write_atomically(&directory.join("tls.key"), &identity.key);
    let command = peer_command(cluster, Go, Work::new("budget", 1));
    let process =
        command.arg(format!("-webhook-port={port}")).arg("-webhook-certs").arg(directory).spawn();
    hook["clientConfig"] = json!({
        "url": format!("https://127.0.0.1:{port}/validate-samplecontroller-k8s-io-v1alpha1-foo"),
        "caBundle": BASE64_STANDARD.encode(identity.certificate),
    });
    let (version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    let metadata = json!({"name": "peer"});
    cluster
        .create(
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "webhooks": [hook]}),
        )
        .await;
    wait_for_hook(cluster).await;
    process
}

/// Changes the `n`th Foo. Ten replicas are over the budget only together with the cached Foos.
async fn change(api: &Api, n: usize, replicas: usize, query: &str) -> (Reply, Duration) {
    let (namespace, name) = (n % NAMESPACES, n / NAMESPACES % FOOS);
    let path = format!("/apis/{VERSION}/namespaces/budget-{namespace}/foos/foo-{name}{query}");
    let patch = json!({"spec": {"deploymentName": unique("name"), "replicas": replicas}});
    timed(api.request(::http::Method::PATCH, &path, Some(&patch))).await
}

fn is_refusal(reply: &Reply) -> bool {
    reply.status == 403 && reply.body.contains("29 replicas are over the budget of 25")
}

async fn wait_for_hook(api: &Api) {
    until("the hook", async || is_refusal(&change(api, 0, 10, "?dryRun=All").await.0)).await;
}

async fn unregister(api: &Api) {
    for name in names(&api.list(CONFIGURATIONS).await) {
        api.delete(CONFIGURATIONS, &name).await;
    }
    until("no hook", async || change(api, 0, 10, "?dryRun=All").await.0.status == 200).await;
}

/// One request at a time, of which every seventh must be refused. A tenth more go first, untimed.
async fn measure(api: &Api, requests: usize) -> Vec<Duration> {
    let mut times = Vec::new();
    for n in 0..requests + requests / 10 {
        let over = n % 7 == 0;
        let (reply, time) = change(api, n, if over { 10 } else { 1 }, "").await;
        assert!(if over { is_refusal(&reply) } else { reply.status == 200 }, "{n}: {reply:?}");
        times.push(time);
    }
    times.split_off(requests / 10)
}

/// Each plugin has four calls at a time, which compute for a second and requeue at once.
async fn start_looping(host: &Host) {
    let mut settings = greedy::controllers(4);
    settings["config"]["steps"][0]["args"] = 1000.into();
    for n in 0..LOOPING {
        host.put_settings(&format!("loop-{n}"), &settings);
        host.put_file(format!("loop-{n}.wasm"), variant("scripted", n as u64));
    }
    wait_for_loops(host).await;
}

/// Until each has finished another call. None may have failed, as it would then back off.
async fn wait_for_loops(host: &Host) {
    let calls = async |name: &str| {
        let counts = host.plugin(name).await["reconciles"].take();
        assert_eq!(counts["error"].as_u64().unwrap_or(0), 0, "{name} has failed");
        counts["success"].as_u64().unwrap_or(0)
    };
    for name in (0..LOOPING).map(|n| format!("loop-{n}")) {
        let before = calls(&name).await;
        until("a call of a looping plugin", async || calls(&name).await > before).await;
    }
}

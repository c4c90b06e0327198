//! What many member clusters cost.

use berth_tests::bench::{timed, until};
use berth_tests::*;

use crate::table::{row, spread};

const KINDS: [&str; 10] = [
    "ConfigMap",
    "Secret",
    "Service",
    "ServiceAccount",
    "Pod",
    "PodTemplate",
    "LimitRange",
    "ResourceQuota",
    "PersistentVolumeClaim",
    "ReplicationController",
];

pub async fn hundred() {
    let cluster = Cluster::own().await;
    let watch = |kind: &str| json!({"name": kind.to_lowercase(), "apiVersion": "v1", "kind": kind, "members": true});
    let descriptor = json!({"watches": KINDS.map(watch), "controllers": [{"name": "main"}]});
    let settings =
        json!({"allow": {"members": true}, "config": {"quiet": true, "descriptor": descriptor}});
    let directory = cluster.temp_dir();
    let host = cluster.host().confined("scripted", settings).flag("--members-dir", &directory);
    let host = host.start_ready().await;
    let alone = host.usage().rss;

    let kubeconfig = cluster.admin().kubeconfig().to_string();
    (0..100)
        .for_each(|n| write_atomically(&directory.join(format!("member-{n}.yaml")), &kubeconfig));
    let synced =
        async || host.get("/readyz?verbose").await.body.matches("[+]federated").count() == 1000;
    let time = until("all members", synced).await;
    row("100 members with 10 kinds each sync", format!("{:.1} s", time.as_secs_f64()), "");

    let mut times = Vec::new();
    for _ in 0..300 {
        times.push(timed(host.get("/readyz?verbose")).await.1);
    }
    row("`/readyz?verbose` with their 1,000 checks", spread(times), "50 ms");
    let each = (host.usage().rss - alone) / 1000 / 1024;
    row("Memory of an idle informer, with its connection", format!("{each} KiB"), "under 150 KiB");
}

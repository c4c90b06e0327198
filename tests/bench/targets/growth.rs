//! How time and memory grow with ten times the work.

use std::time::Duration;

use berth_tests::*;

use crate::table::{mib, micros, row};
use crate::tenants::{calls, host_of, keyed, rest};

const EVENTS: usize = 300;

struct Cost {
    /// CPU until each key has been called.
    start: Duration,
    rss: u64,
    /// CPU for one event.
    event: Duration,
}

fn labelled(name: String, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels}})
}

/// `event` makes the object of each event.
async fn cost(
    cluster: &Cluster,
    builder: HostBuilder,
    keys: usize,
    event: impl Fn(usize) -> Value,
) -> Cost {
    // The second start finds the module compiled.
    drop(builder.start_ready().await);
    let host = builder.start().await;
    rest(&host).await;
    let start = host.usage().cpu;
    assert_eq!(calls(&host).await, keys);
    tokio::time::sleep(seconds(3)).await;
    let before = host.usage();
    for n in 0..EVENTS {
        cluster.create(event(n)).await;
    }
    rest(&host).await;
    Cost { start, rss: before.rss, event: (host.usage().cpu - before.cpu) / EVENTS as u32 }
}

fn report(what: &str, [few, many]: &[Cost; 2]) {
    let start = format!(
        "{:.2} s to {:.2} s of CPU to start",
        few.start.as_secs_f64(),
        many.start.as_secs_f64()
    );
    let (rss, event) = (
        [few, many].map(|it| mib(it.rss)).join(" to "),
        [few, many].map(|it| micros(it.event)).join(" to "),
    );
    row(what, format!("{start}; {rss}; {event} an event"), "at most 10 times");
}

pub async fn plugins() {
    let measure = async |count: usize| {
        let cluster = Cluster::own().await;
        let object = |name, n: usize| labelled(name, json!({"team": (n % count).to_string()}));
        cluster.create_all((0..count * 20).map(|n| object(format!("old-{n}"), n))).await;
        let plugins = (0..count).map(|n| keyed("ConfigMap", &format!("team={n}"), json!([])));
        cost(&cluster, host_of(&cluster, plugins), count * 20, |n| object(format!("new-{n}"), n))
            .await
    };
    report(
        "From 50 to 500 plugins, each with its own selector and 20 keys",
        &[measure(50).await, measure(500).await],
    );
}

pub async fn keys() {
    let mut costs = [Vec::new(), Vec::new()];
    for count in [2000, 20_000] {
        let cluster = Cluster::own().await;
        cluster
            .create_all((0..count).map(|n| labelled(format!("key-{n}"), json!({"role": "key"}))))
            .await;
        let by_label = json!([{"do": "cache.list", "args": {"watch": "main", "labelSelector": "role=key,of=${key.name}"}}]);
        let host = host_of(&cluster, [keyed("ConfigMap", "role=key", by_label)]);
        let child =
            |n| labelled(format!("new-{n}"), json!({"role": "key", "of": format!("key-{n}")}));
        costs[0].push(cost(&cluster, host, count, child).await);

        let by_namespace = json!([{"do": "cache.list", "args": {"watch": "secrets", "namespace": "${key.namespace}", "limit": 1, "onePage": true}}]);
        let mut settings = keyed("ConfigMap", "role=key", by_namespace);
        let secrets = json!({"name": "secrets", "apiVersion": "v1", "kind": "Secret"});
        settings["config"]["descriptor"]["watches"].as_array_mut().unwrap().push(secrets);
        let secret = |n| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("new-{n}")}});
        costs[1].push(cost(&cluster, host_of(&cluster, [settings]), count + EVENTS, secret).await);
    }
    for (what, costs) in ["lists by a label", "lists a namespace, where each event wakes them all"]
        .into_iter()
        .zip(costs)
    {
        let Ok(costs) = costs.try_into() else { unreachable!("there were two counts") };
        report(&format!("From 2,000 to 20,000 keys, of which each {what}"), &costs);
    }
}

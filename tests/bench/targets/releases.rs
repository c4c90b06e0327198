//! Plugin objects: how soon a release is ready, and what many cost while nothing happens.

use berth_tests::bench::{timed, until};
use berth_tests::releases::{self, PLUGINS, grant, plugin, ready};
use berth_tests::*;

use crate::table::{mib, ms, row, spread};

const COUNT: usize = 200;

pub async fn among_many() {
    let (cluster, registry) = tokio::join!(Cluster::own(), Registry::start());
    for tag in 0..2 {
        registry.push(&format!("default/stamper:{tag}"), bench::variant("scripted", tag)).await;
    }
    let (proxy, module) =
        (cluster.proxy(), |tag: usize| registry.reference(&format!("default/stamper:{tag}")));
    let host = releases::host(&cluster, &registry).await.through(&proxy).start_ready().await;
    let names = Vec::from_iter((0..COUNT).map(|n| format!("plugin-{n}")));
    cluster.create_all(names.iter().map(|name| grant(name, "default", &registry))).await;
    cluster.create_all(names.iter().map(|name| plugin(name, &module(0), "one"))).await;
    until("all to be ready", async || {
        tokio::time::sleep(seconds(1)).await;
        cluster.list(PLUGINS).await.iter().all(|it| ready(it)["status"] == "True")
    })
    .await;

    let (name, mut times) = (&names[0], Vec::new());
    let offered = releases::offer(&cluster, name).await;
    for round in 1..=10 {
        let release = async {
            cluster.patch(PLUGINS, name, json!({"spec": {"module": module(round % 2), "config": {"stamp": round.to_string()}}})).await;
            until("the release", async || {
                ready(&cluster.get(PLUGINS, name).await)["status"] == "True"
            })
            .await
        };
        times.push(timed(release).await.1);
        assert_eq!(cluster.get("configmaps", &offered).await["data"]["stamp"], round.to_string());
    }
    row(
        "From the change of one of 200 Plugins to Ready, with a module compiled before",
        spread(times),
        "2 s",
    );

    tokio::time::sleep(seconds(15)).await;
    let counts = || (proxy.count(Match::writes()), registry.requests().len(), host.usage().cpu);
    let before = counts();
    tokio::time::sleep(seconds(60)).await;
    let after = counts();
    let measured = format!(
        "{} writes, {} requests to the registry, {} of CPU, in {}",
        after.0 - before.0,
        after.1 - before.1,
        ms(after.2 - before.2),
        mib(host.usage().rss)
    );
    row("A quiet minute with those Plugins", measured, "no write or request");
}

//! A storm of faults over the replicator.

use std::collections::BTreeMap;
use std::time::Instant;

use ::http::Method;
use berth_tests::*;
use fastrand::Rng;

use super::{length, seeded};

const SOURCES: usize = 24;
const NAMESPACES: usize = 4;
const ZONES: [&str; 2] = ["east", "west"];

#[derive(Clone, Copy, Debug)]
enum Blow {
    RestartApiServer,
    CutConnections,
    FreezeConnections,
    SilenceOneKind,
    ExpireWatches,
    Reload,
    KillHost,
}

/// The objects that the storm has asked for.
struct World<'a> {
    rng: Rng,
    cluster: &'a Cluster,
    /// Each namespace, with its zone.
    zones: BTreeMap<String, &'static str>,
    /// Each source, with its zone and its value.
    sources: BTreeMap<String, (&'static str, String)>,
}

impl World<'_> {
    async fn churn(&mut self) {
        for _ in 0..self.rng.usize(10..30) {
            let name = format!("source-{}", self.rng.usize(..SOURCES));
            let namespace = format!("target-{}", self.rng.usize(..NAMESPACES));
            let copy = format!("/api/v1/namespaces/{namespace}/configmaps/{name}");
            let (zone, value) = (ZONES[self.rng.usize(..2)], self.rng.u32(..).to_string());
            match self.rng.u8(..10) {
                0 => self.place(namespace, zone).await,
                1 => drop(self.cluster.request(Method::DELETE, &copy, None).await),
                2 => {
                    let drift = json!({"data": {"value": value}});
                    self.cluster.request(Method::PATCH, &copy, Some(&drift)).await;
                }
                3..6 if self.sources.remove(&name).is_some() => {
                    self.cluster.delete("configmaps", &name).await;
                }
                _ => {
                    let mut source = config_map(&name, json!({"value": value}));
                    source["metadata"]["annotations"] =
                        json!({"berth.dev/replicate-to": format!("zone={zone}")});
                    self.cluster.apply(source).await;
                    self.sources.insert(name, (zone, value));
                }
            }
        }
    }

    async fn place(&mut self, namespace: String, zone: &'static str) {
        let metadata = json!({"name": namespace, "labels": {"zone": zone}});
        self.cluster
            .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
            .await;
        self.zones.insert(namespace, zone);
    }

    /// With a gate that is closed by the namespaces alone, there is work, and writes would get through.
    async fn churn_behind_closed_gate(&mut self, host: &Host, proxy: &Proxy) {
        host.wait_for_plugin("replicator", |it| it["reason"] == "waiting for informer-namespaces")
            .await;
        eventually_eq("the calls in flight", Some(0.0), async || {
            host.metrics().await.sum("controller_runtime_active_workers", &[])
        })
        .await;
        let writes = proxy.count(Match::writes());
        self.churn().await;
        consistently(seconds(1), "no write behind the closed gate", async || {
            proxy.count(Match::writes()) == writes
        })
        .await;
    }

    /// Its creation ran into the next second, a blow came before its seal, and its source has gone.
    fn is_kept_for_want_of_proof(&self, copy: &Value) -> bool {
        let metadata = &copy["metadata"];
        let mut entries = metadata["managedFields"].as_array().into_iter().flatten();
        let written = entries.find(|entry| entry["manager"] == "berth/replicator");
        written.is_some_and(|it| it["time"].as_str() < metadata["creationTimestamp"].as_str())
            && metadata["annotations"]["berth.dev/seal"].is_null()
            && !self.sources.contains_key(metadata["name"].as_str().unwrap())
    }

    async fn converge(&self) {
        let mut wanted = BTreeMap::new();
        for (namespace, zone) in &self.zones {
            let sources = self.sources.iter().filter(|(_, (to, _))| to == zone);
            wanted.extend(
                sources.map(|(name, (_, value))| (format!("{namespace}/{name}"), json!(value))),
            );
        }
        eventually_eq("the copies", wanted, async || {
            let mut copies = BTreeMap::new();
            for namespace in self.zones.keys() {
                let mut objects = self.cluster.within(namespace).list("configmaps").await;
                objects.retain(|copy| !self.is_kept_for_want_of_proof(copy));
                let keys = names(&objects).into_iter().map(|name| format!("{namespace}/{name}"));
                copies.extend(keys.zip(objects.iter().map(|copy| copy["data"]["value"].clone())));
            }
            copies
        })
        .await;
    }
}

#[tokio::test]
async fn after_a_storm_the_cluster_is_as_desired_and_nothing_was_written_behind_a_closed_gate() {
    use Blow::*;
    let cluster = Cluster::own().await;
    let (zones, sources) = Default::default();
    let mut world = World { rng: seeded(), cluster: &cluster, zones, sources };
    for number in 0..NAMESPACES {
        world.place(format!("target-{number}"), ZONES[number % 2]).await;
    }
    let proxy = cluster.proxy();
    let host = cluster.host().plugin("replicator").through(&proxy).flag("--stale-after", "5s");
    let mut host = host.start_ready().await;

    let (end, mut reloads) = (Instant::now() + length(), 0);
    // Each round has every blow once, so that the shortest storm has them all.
    while reloads == 0 || Instant::now() < end {
        let mut blows = [
            RestartApiServer,
            CutConnections,
            FreezeConnections,
            SilenceOneKind,
            ExpireWatches,
            Reload,
            KillHost,
        ];
        world.rng.shuffle(&mut blows);
        for blow in blows {
            println!("{blow:?}");
            world.churn().await;
            match blow {
                RestartApiServer => cluster.start_api_server().await,
                CutConnections => proxy.cut_connections(),
                FreezeConnections => {
                    let freeze = proxy.freeze();
                    world.churn().await;
                    host.wait_for_state("replicator", "waiting").await;
                    freeze.lift().await;
                }
                SilenceOneKind => {
                    let silence = proxy.hold(Match::any().resource("namespaces"));
                    silence.wait_for_hits(1).await;
                    world.churn_behind_closed_gate(&host, &proxy).await;
                    silence.lift().await;
                }
                ExpireWatches => {
                    let lag = proxy.delay_events(Match::watch("configmaps"), seconds(1));
                    let expiry = proxy.fail(Match::watch("configmaps").times(1), 410);
                    world.churn().await;
                    proxy.cut_connections();
                    expiry.wait_for_hits(1).await;
                    lag.lift().await;
                }
                Reload => {
                    reloads += 1;
                    let resync = format!("{reloads}h");
                    let workers = world.rng.usize(1..=8);
                    host.put_settings("replicator", json!({"workers": workers, "resync": resync}));
                }
                KillHost => {
                    host.kill().await;
                    let silence = proxy.hold(Match::any().resource("namespaces"));
                    world.churn().await;
                    host.restart().await;
                    world.churn_behind_closed_gate(&host, &proxy).await;
                    silence.lift().await;
                }
            }
        }
        world.churn().await;
        world.converge().await;
    }
    host.wait_ready().await;
    assert_eq!(host.terminate().await.code, Some(0));
}

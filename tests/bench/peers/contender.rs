//! Starting the same controllers on each framework, and asking them how far they are.

use std::path::Path;
use std::time::{Duration, Instant};

use berth_tests::bench::{until, variant};
use berth_tests::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contender {
    Berth,
    /// Its plugins ask for `reuse`.
    BerthReusing,
    /// One manager with all the controllers.
    Go,
    /// A process for each controller.
    GoApart,
    /// With the cache's defaults, and no predicate.
    GoUsual,
    Kube,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Berth => "berth",
            Self::BerthReusing => "berth-reuse",
            Self::GoUsual => "controller-runtime-usual",
            Self::Go => "controller-runtime",
            Self::GoApart => "controller-runtime-apart",
            Self::Kube => "kube-runtime",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Work<'a> {
    /// `pods`, `images`, `foos`, `ring` or `budget`.
    pub role: &'a str,
    pub controllers: usize,
    /// Empty for all.
    pub namespace: &'a str,
    pub resync: &'a str,
    /// Berth runs the Go peer's own code. No two controllers share a module or a program's file.
    pub is_operator: bool,
    pub reuse: bool,
}

impl Work<'_> {
    pub const fn new(role: &'static str, controllers: usize) -> Self {
        Self { role, controllers, namespace: "", resync: "10h", is_operator: false, reuse: false }
    }
}

pub struct Running {
    pub contender: Contender,
    started: Instant,
    host: Option<Host>,
    /// Each with its address.
    peers: Vec<(Process, String)>,
}

impl Running {
    /// Returns when its caches are synced.
    pub async fn start(cluster: &Cluster, contender: Contender, work: Work<'_>) -> Self {
        let running = Self::launch(cluster, contender, work).await;
        running.synced().await;
        running
    }

    pub async fn launch(cluster: &Cluster, contender: Contender, work: Work<'_>) -> Self {
        let reuse = contender == Contender::BerthReusing;
        let builder =
            (contender == Contender::Berth || reuse).then(|| host(cluster, Work { reuse, ..work }));
        let mut running =
            Self { contender, started: Instant::now(), host: None, peers: Vec::new() };
        match builder {
            Some(builder) => running.host = Some(builder.start().await),
            None if contender == Contender::GoApart => {
                for n in 0..work.controllers {
                    let one = Work { controllers: 1, ..work };
                    let copy = work.is_operator.then_some(n);
                    running.peers.push(peer(command(cluster, contender, one, copy)).await);
                }
            }
            None => running.peers.push(peer(peer_command(cluster, contender, work)).await),
        }
        running
    }

    /// Says how long that took from its launch.
    pub async fn synced(&self) -> Duration {
        for url in self.urls("/readyz") {
            until("its caches", async || http::get(&url).await.status == 200).await;
        }
        self.started.elapsed()
    }

    /// Has Go collect its garbage and give all free memory back.
    pub async fn collect(&self) {
        if matches!(self.contender, Contender::Go | Contender::GoApart | Contender::GoUsual) {
            for url in self.urls("/collect") {
                assert_eq!(http::get(&url).await.status, 200);
            }
        }
    }

    fn urls(&self, path: &str) -> Vec<String> {
        let peers = self.peers.iter().map(|(_, address)| format!("http://{address}{path}"));
        self.host.iter().map(|host| host.url(path)).chain(peers).collect()
    }

    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        self.host.as_deref().into_iter().chain(self.peers.iter().map(|(process, _)| process))
    }

    /// User and system time, of all threads.
    pub fn cpu(&self) -> Duration {
        self.processes().map(|process| process.usage().cpu).sum()
    }

    /// Reconciles that have succeeded.
    pub async fn calls(&self) -> usize {
        if let Some(host) = &self.host {
            let plugins = host.plugins().await;
            let counts =
                plugins.iter().filter_map(|plugin| plugin["reconciles"]["success"].as_u64());
            return counts.sum::<u64>() as usize;
        }
        let mut calls = 0;
        for url in self.urls("/calls") {
            calls += http::get(&url).await.body.parse::<usize>().expect("a peer answers a count");
        }
        calls
    }

    /// Asks seldom, so that asking is not what is measured.
    pub async fn wait_for_calls(&self, calls: usize) {
        until("its reconciles", async || {
            tokio::time::sleep(Duration::from_millis(250)).await;
            self.calls().await >= calls
        })
        .await;
    }
}

pub fn host(cluster: &Cluster, work: Work<'_>) -> HostBuilder {
    (0..work.controllers).fold(cluster.host(), |host, n| {
        let next = format!("ring-{}", (n + 1) % work.controllers);
        let name = if n + 1 == work.controllers { "result" } else { "token" };
        let (module, config) = match work.role {
            _ if work.is_operator => ("peer", json!({})),
            "ring" => ("ring", json!({"own": format!("ring-{n}"), "next": next, "name": name, "reuse": work.reuse})),
            role => ("bench", json!({role: {"reuse": work.reuse}})),
        };
        let mut settings = json!({"config": config, "resync": work.resync});
        if work.is_operator {
            settings["env"] = json!({"ROLE": work.role});
        }
        if !work.namespace.is_empty() {
            settings["namespaces"] = json!([work.namespace]);
        }
        host.file(&format!("bench-{n}.wasm"), variant(module, n as u64))
            .settings(&format!("bench-{n}"), settings)
    })
}

pub fn peer_command(cluster: &Cluster, contender: Contender, work: Work<'_>) -> Command {
    command(cluster, contender, work, None)
}

fn command(
    cluster: &Cluster,
    contender: Contender,
    work: Work<'_>,
    copy: Option<usize>,
) -> Command {
    let (Work { role, namespace, resync, .. }, count) = (work, &work.controllers.to_string());
    let program = |contender: Contender| {
        let original = repository().join("dist/bench").join(contender.name());
        let Some(copy) = copy.map(|n| original.with_extension(n.to_string())) else {
            return Command::new(original);
        };
        std::fs::copy(original, &copy).expect("dist/ is writable");
        evict(&copy);
        Command::new(copy)
    };
    let command = match contender {
        Contender::Kube => program(contender).args([role, count]),
        _ => program(Contender::Go).args([
            &format!("-usual={}", contender == Contender::GoUsual),
            "-role",
            role,
            "-controllers",
            count,
            "-namespace",
            namespace,
            "-resync",
            resync,
        ]),
    };
    command.env("KUBECONFIG", cluster.kubeconfig())
}

/// Call it before a start whose memory is measured.
pub fn evict_programs() {
    let peers =
        [Contender::Go, Contender::Kube].map(|it| repository().join("dist/bench").join(it.name()));
    peers.iter().chain([&berth_binary()]).for_each(|program| evict(program));
}

/// Takes a file out of the page cache. One that was just written is mapped in large pieces, so that
/// far more of it counts as resident than a process has used.
fn evict(path: &Path) {
    let file = std::fs::File::open(path).expect("it was built");
    file.sync_all().expect("it can be synced");
    rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).expect("it is a regular file");
}

async fn peer(command: Command) -> (Process, String) {
    let process = command.spawn();
    let line = process.wait_for_log("listening").await;
    (process, line["address"].as_str().expect("it says its address").to_owned())
}

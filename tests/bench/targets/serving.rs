//! Handlers, and `berth wait`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use berth_tests::bench::until;
use berth_tests::*;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::table::{row, spread};

const LOAD: Duration = Duration::from_secs(5);

pub async fn look_ups() {
    let cluster = Cluster::shared().await;
    let ports = json!([{"name": "http", "port": 80}]);
    cluster.create(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": ports}})).await;
    cluster.create(json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
        "metadata": {"name": "web", "labels": {"kubernetes.io/service-name": "web"}},
        "ports": ports, "endpoints": [{"addresses": ["192.0.2.1"]}, {"addresses": ["192.0.2.2"]}],
    })).await;

    // The host inherits this thread's one core, and the clients then take the others.
    let all = sched_getaffinity(None).expect("this thread has an affinity");
    let core = (0..CpuSet::MAX_CPU).find(|core| all.is_set(*core)).expect("it has a core");
    let (mut one, mut rest) = (CpuSet::new(), all);
    one.set(core);
    rest.unset(core);
    sched_setaffinity(None, &one).expect("the core is ours");
    let settings = json!({"config": {"namespace": cluster.namespace()}});
    let host = cluster.host().confined("functions", settings).serve().start_ready().await;
    sched_setaffinity(None, &rest).expect("this needs two cores");

    let url = host.handler_url("").await;
    let address = url.trim_start_matches("http://").trim_end_matches('/');
    let token = &cluster.admin().token;
    let request = format!(
        "GET /functions/web HTTP/1.1\r\nhost: berth\r\nauthorization: Bearer {token}\r\n\r\n"
    );
    let answers: usize = std::thread::scope(|scope| {
        let clients = Vec::from_iter((0..4).map(|_| scope.spawn(|| client(address, &request))));
        clients.into_iter().map(|client| client.join().expect("every answer is right")).sum()
    });
    sched_setaffinity(None, &all).expect("the cores are ours");
    let rate = format!("{} a second", answers / LOAD.as_secs() as usize);
    row("Cached look-ups of `functions` with a token, on one core", rate, "5,000");
}

/// Asks again and again on one connection, and counts the answers.
fn client(address: &str, request: &str) -> usize {
    let mut stream = BufReader::new(TcpStream::connect(address).expect("the host listens"));
    let (started, mut answers) = (Instant::now(), 0);
    while started.elapsed() < LOAD {
        stream.get_mut().write_all(request.as_bytes()).expect("the connection is open");
        let head =
            stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let length =
            head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last();
        let mut body = vec![0; length.expect("the answer has a length")];
        stream.read_exact(&mut body).expect("the body follows");
        assert!(String::from_utf8_lossy(&body).contains("192.0.2.2:80"));
        answers += 1;
    }
    answers
}

pub async fn wait() {
    let cluster = Cluster::shared().await;
    let maps = Vec::from_iter((0..1000).map(|n| config_map(&format!("map-{n}"), json!({}))));
    cluster.create_all(maps.clone()).await;
    let (proxy, mut times) = (cluster.proxy(), Vec::new());
    let kubeconfig = cluster.kubeconfig_for(&proxy.reroute(cluster.admin()));
    let mut watches = 0;
    for n in 0..10 {
        let last = config_map(&format!("last-{n}"), json!({}));
        let items = Value::from_iter(maps.iter().chain([&last]).cloned());
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
        let before = proxy.count(Match::watch("configmaps"));
        let waiting =
            berth(["wait", "-f", "-", "--kubeconfig"]).arg(&kubeconfig).stdin(list).spawn();
        until("the others", async || waiting.stdout().matches("ready: ").count() == 1000).await;
        cluster.create(last).await;
        times.push(until("its exit", async || waiting.exit_status().is_some()).await);
        waiting.wait().await.success();
        watches = watches.max(proxy.count(Match::watch("configmaps")) - before);
    }
    row("From the last object turning ready to the exit of `berth wait`", spread(times), "200 ms");
    row("Watches of a kind for its 1,001 manifests", watches, "1");
}

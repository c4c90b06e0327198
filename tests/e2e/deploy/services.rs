//! Stands in for kube-proxy: forwards a Service's connections to those of its Pods that may have them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use berth_tests::*;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::kubelet::Container;

/// The Services `berth-webhooks` and `berth-conversion`, each on a loopback address of its own.
pub struct Services {
    /// In place of the Services' 443.
    pub port: u16,
    endpoints: Arc<Mutex<Vec<Endpoint>>>,
    _tasks: JoinSet<()>,
}

struct Endpoint {
    pod: Value,
    address: SocketAddr,
    ready: bool,
    favoured: bool,
}

impl Services {
    /// Makes each Service an ExternalName, the only type that the API server can reach here.
    pub async fn forward(api: &Api) -> Self {
        let (mut port, mut tasks) = (0, JoinSet::new());
        let endpoints = Arc::<Mutex<Vec<Endpoint>>>::default();
        for (name, host) in [("berth-webhooks", "127.0.0.1"), ("berth-conversion", "127.0.0.2")] {
            let listener = TcpListener::bind((host, port)).await.unwrap();
            port = listener.local_addr().unwrap().port();
            let patch = json!({"spec": {"type": "ExternalName", "externalName": host}});
            let spec = api.patch("services", name, patch).await["spec"].take();
            assert_eq!(spec["ports"][0]["port"], 443);
            tasks.spawn(serve(listener, spec, endpoints.clone()));
        }
        Self { port, endpoints, _tasks: tasks }
    }

    pub async fn add(&self, container: &Container) {
        let listening = container.process.wait_for_log("serving webhooks").await;
        let address = listening["address"].as_str().unwrap().parse().unwrap();
        self.endpoints.lock().push(Endpoint {
            pod: container.pod.clone(),
            address,
            ready: false,
            favoured: false,
        });
    }

    pub fn set_ready(&self, container: &Container, ready: bool) {
        self.endpoints.lock().iter_mut().find(|it| it.pod == container.pod).unwrap().ready = ready;
    }

    /// Gives it every new connection while it may have any, as bad luck could.
    pub fn favour(&self, container: &Container) {
        self.endpoints.lock().iter_mut().for_each(|it| it.favoured = it.pod == container.pod);
    }

    /// Open connections stay, as they do with kube-proxy.
    pub fn remove(&self, container: &Container) {
        self.endpoints.lock().retain(|it| it.pod != container.pod);
    }
}

impl Endpoint {
    fn backs(&self, service: &Value) -> bool {
        let mut selector = service["selector"].as_object().unwrap().iter();
        let mut ports = self.pod["spec"]["containers"][0]["ports"].as_array().unwrap().iter();
        selector.all(|(label, value)| self.pod["metadata"]["labels"][label] == *value)
            && ports.any(|port| port["name"] == service["ports"][0]["targetPort"])
            && (self.ready || service["publishNotReadyAddresses"] == true)
    }
}

async fn serve(listener: TcpListener, service: Value, endpoints: Arc<Mutex<Vec<Endpoint>>>) {
    let mut connections = JoinSet::new();
    for turn in 0.. {
        let (client, _) = listener.accept().await.unwrap();
        let endpoints = endpoints.lock();
        let backing = endpoints.iter().filter(|it| it.backs(&service));
        let favoured = backing.clone().find(|it| it.favoured);
        if let Some(endpoint) = favoured.or_else(|| backing.cycle().nth(turn)) {
            connections.spawn(relay(client, endpoint.address));
        }
    }
}

async fn relay(mut client: TcpStream, address: SocketAddr) -> io::Result<()> {
    let mut server = TcpStream::connect(address).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

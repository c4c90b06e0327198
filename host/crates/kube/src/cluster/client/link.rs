//! The connections to an API server, and the configuration that they were made from.

use std::sync::Arc;
use std::time::Duration;

use berth_kubeconfig::{Config, Credential, Identity};
use tokio::time::Instant;

use super::connections::{Connections, Io, Lasting};

pub struct Link {
    client: kube::Client,
    /// Absent if the client is answered within the process.
    pub config: Option<Arc<Config>>,
    /// The certificate that the connections show.
    identity: Option<Identity>,
    /// When the configuration was last read, and when the connections were last given up.
    read: Instant,
    opened: Instant,
    lasting: Lasting,
    /// The server has answered 401.
    pub was_refused: bool,
}

impl Link {
    pub fn new(config: Config, credential: &Credential, io: &Io) -> Self {
        Self::open(Arc::new(config), credential.identity.clone(), Lasting::new(), io)
    }

    pub fn in_memory(client: kube::Client) -> Self {
        let (now, lasting) = (Instant::now(), Lasting::new());
        Self {
            client,
            config: None,
            identity: None,
            read: now,
            opened: now,
            lasting,
            was_refused: false,
        }
    }

    fn open(config: Arc<Config>, identity: Option<Identity>, lasting: Lasting, io: &Io) -> Self {
        let dialers = config.dialers(identity.as_ref());
        let connections = Arc::new(Connections::new(dialers, lasting.clone(), io.clone()));
        let service = tower::service_fn(move |request| connections.clone().send(request));
        // The client has a task of its own.
        let _there = io.0.enter();
        let client = Self::in_memory(kube::Client::new(service, "default"));
        Self { config: Some(config), identity, lasting, ..client }
    }

    /// Takes `config` unless it names another server, with new connections if the old ones have
    /// reached `age`. Open watches go on.
    pub fn renew(&mut self, config: Config, age: Duration, io: &Io) -> bool {
        let is_same = self.config.as_ref().is_some_and(|old| old.url() == config.url());
        if is_same && self.opened.elapsed() >= age {
            let lasting = self.lasting.renewed(self.was_refused);
            *self = Self::open(Arc::new(config), self.identity.take(), lasting, io);
        } else if is_same {
            self.config = Some(Arc::new(config));
        }
        is_same
    }

    /// Whether the configuration is older than `age`. Of many callers, only the first hears yes.
    pub fn claim_reading(&mut self, age: Duration) -> bool {
        let is_due = self.config.is_some() && self.read.elapsed() >= age;
        if is_due {
            self.read = Instant::now();
        }
        is_due
    }

    /// A client whose connections show the certificate of `credential`.
    pub fn client(&mut self, credential: &Credential, io: &Io) -> kube::Client {
        if self.identity != credential.identity
            && let Some(config) = self.config.clone()
        {
            let (identity, lasting) = (credential.identity.clone(), self.lasting.renewed(true));
            *self = Self { read: self.read, ..Self::open(config, identity, lasting, io) };
        }
        self.client.clone()
    }
}

//! For unit tests: a supervisor whose source and sandbox are scripted, with one plugin, `p`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_capabilities::Plugin;
use berth_fake::{ApiServer, settle};
use berth_kube::cluster::Cluster;
use berth_model::call::Message;
use berth_model::descriptor::Descriptor;
use berth_model::settings::Settings;
use berth_model::status::PluginStatus;
use berth_sandbox::Run;
use parking_lot::Mutex;
use serde_json::json;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::fault::{Fault, Reason};
use crate::guest::{Guest, Interceptor};
use crate::load::{Loaded, Loader, Runnable};
use crate::source::{Blob, Content, Listing, Release, Source};
use crate::{Host, Options, Supervisor};

pub struct Fixture {
    pub server: ApiServer,
    pub supervisor: Arc<Supervisor>,
    listings: mpsc::UnboundedSender<Listing>,
    journal: Journal,
}

/// A module's name says what it is like: `broken` does not load, `huge` takes a minute to, `slow`
/// takes 10 s for a reconcile, and `picky` also watches a kind that is not served.
pub fn release(module: &'static str, settings: &str) -> Release {
    let settings = Settings::parse(Path::new("p.yaml"), settings.as_bytes());
    let settings = settings.map(Arc::new).map_err(|error| Reason::InvalidSettings.because(error));
    let content = Content {
        module: Arc::new(Named(module)),
        digest: Some(module.into()),
        config: Arc::default(),
    };
    Release {
        settings_place: "p.yaml".into(),
        content: settings.clone().and(Ok(content)),
        settings,
        origin: None,
    }
}

impl Fixture {
    /// The cluster has one Foo.
    pub async fn start(first: Release) -> Self {
        let (server, journal) =
            (ApiServer::default(), Journal { started: Instant::now(), lines: Arc::default() });
        let (cluster, loader) = (Cluster::in_memory(server.client()), Box::new(journal.clone()));
        let options = Options::new(Duration::from_secs(120));
        let supervisor =
            Supervisor::new(Host::with_loader(cluster, Handle::current(), loader, options));
        let (listings, source) = mpsc::unbounded_channel();
        tokio::spawn(supervisor.clone().follow(source, None, None));
        let fixture = Self { server, supervisor, listings, journal };
        fixture.touch_foo().await;
        fixture.offer(Some(first)).await;
        fixture
    }

    pub async fn offer(&self, release: Option<Release>) {
        let plugins = release.into_iter().map(|release| ("p".to_owned(), release)).collect();
        self.listings.send(Listing { plugins, ..Listing::default() }).ok();
        settle().await;
    }

    pub async fn touch_foo(&self) {
        let (metadata, spec) =
            (json!({"namespace": "n", "name": "a"}), json!({"n": fastrand::u64(..)}));
        self.server.put(json!({"apiVersion": "example.com/v1", "kind": "Foo", "metadata": metadata, "spec": spec}));
        settle().await;
    }

    pub fn status(&self) -> PluginStatus {
        self.supervisor.snapshot().plugins.remove(0)
    }

    /// What has happened since it was last asked, as `SECOND MODULE WHAT`.
    pub fn happened(&self) -> Vec<String> {
        std::mem::take(&mut self.journal.lines.lock())
    }
}

#[async_trait]
impl Source for mpsc::UnboundedReceiver<Listing> {
    async fn next(&mut self) -> Listing {
        match self.recv().await {
            Some(listing) => listing,
            None => std::future::pending().await,
        }
    }
}

struct Named(&'static str);

#[async_trait]
impl Blob for Named {
    fn place(&self) -> String {
        format!("{}.wasm", self.0)
    }

    async fn fetch(&self) -> Result<Vec<u8>, Fault> {
        Ok(self.0.into())
    }
}

#[derive(Clone)]
struct Journal {
    started: Instant,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Journal {
    fn note(&self, module: &str, what: &str) {
        self.lines.lock().push(format!("{} {module} {what}", self.started.elapsed().as_secs()));
    }
}

#[async_trait]
impl Loader for Journal {
    async fn load(&self, name: &str, release: &Release) -> Result<Runnable, Fault> {
        let (settings, content) = (release.settings.clone()?, release.content.clone()?);
        let module = String::from_utf8(content.module.fetch().await?).unwrap();
        self.note(&module, "loads");
        let watch = |kind| json!({"name": str::to_lowercase(kind), "apiVersion": "example.com/v1", "kind": kind});
        let mut watches = vec![watch("Foo")];
        match module.as_str() {
            "broken" => {
                return Err(Reason::InvalidModule.at(content.module.place(), "not a module"));
            }
            "huge" => sleep(Duration::from_secs(60)).await,
            "picky" => watches.push(watch("Bar")),
            _ => {}
        }
        let descriptor =
            json!({"watches": watches, "controllers": [{"name": "c", "primary": "foo"}]});
        let descriptor = Descriptor::parse(name, &descriptor.to_string()).unwrap();
        let module = Box::new(FakeGuest { module, journal: self.clone() });
        Ok(Loaded { module, settings, config: content.config, descriptor })
    }

    fn memory_in_use(&self) -> u64 {
        0
    }
}

struct FakeGuest {
    module: String,
    journal: Journal,
}

#[async_trait]
impl Guest for FakeGuest {
    fn digest(&self) -> &str {
        &self.module
    }

    async fn reconcile(
        &self,
        _: &Plugin,
        _: &str,
        host: Arc<dyn berth_sandbox::Host>,
        _: Option<&dyn Interceptor>,
    ) -> Run<String> {
        self.journal.note(&self.module, "reconciles");
        if self.module == "slow" {
            sleep(Duration::from_secs(10)).await;
            let end = host.interrupted().map_or("finishes", |_| "is cut short");
            self.journal.note(&self.module, end);
        }
        Run { result: Ok(r#"{"result": "done"}"#.into()), cpu: Duration::ZERO, memory: 0 }
    }

    async fn handle(
        &self,
        _: &Plugin,
        _: Message,
        _: Arc<dyn berth_sandbox::Host>,
        _: Option<&dyn Interceptor>,
    ) -> Run<Message> {
        unreachable!("it declares no handler")
    }

    async fn admit(
        &self,
        _: &Plugin,
        _: &str,
        _: Arc<dyn berth_sandbox::Host>,
        _: Option<&dyn Interceptor>,
    ) -> Run<String> {
        unreachable!("it declares no webhook")
    }

    async fn map(
        &self,
        _: &str,
        _: &[String],
        _: Arc<dyn berth_sandbox::Host>,
        _: Option<&dyn Interceptor>,
    ) -> Run<String> {
        unreachable!("it declares no mapper")
    }

    async fn convert(
        &self,
        _: &Plugin,
        _: &str,
        _: Arc<dyn berth_sandbox::Host>,
        _: Option<&dyn Interceptor>,
    ) -> Run<String> {
        unreachable!("it declares no webhook")
    }
}

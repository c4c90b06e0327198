//! A set with real informers on an API server in memory, for tests on the paused clock.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_fake::{ApiServer, settle, status};
use berth_kube::cluster::{Cluster, Leadership, Tenure};
use berth_kube::informer::{Informer, Informers};
use berth_model::descriptor::Descriptor;
use berth_model::key::Key;
use berth_model::settings::Settings;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::{
    Causes, ControllerSet, Effect, Environment, Job, Mode, Outcome, Reconciler, Source, Workers,
    Written,
};

pub const STALE_AFTER: Duration = Duration::from_secs(120);

/// A running plugin on the leader. Its controller reconciles Foos, and may read Secrets.
pub struct Fixture {
    pub server: ApiServer,
    pub set: Arc<ControllerSet>,
    calls: Arc<Mutex<Vec<Call>>>,
    tenure: watch::Sender<Option<Tenure>>,
}

/// A call of the reconciler, as it began.
#[derive(Debug)]
pub struct Call {
    pub name: String,
    pub at: Instant,
    pub causes: Causes,
    pub failures: u32,
    pub is_deletion: bool,
    pub cache_behind: bool,
}

impl Fixture {
    pub fn new() -> Self {
        Self::with(Settings::default())
    }

    /// Nothing is asked of the server until the test first waits.
    pub fn with(settings: Settings) -> Self {
        let server = ApiServer::default();
        let tenure =
            watch::Sender::new(Some(Tenure { term: 0, since: Instant::now(), until: None }));
        let environment = Environment {
            cluster: Cluster::in_memory(server.client()),
            members: watch::channel(Arc::default()).1,
            informers: Informers::new(STALE_AFTER, None),
            leadership: Leadership::new(tenure.subscribe()),
            clock: Default::default(),
            io: Handle::current(),
            guests: Handle::current(),
        };
        let descriptor = descriptor(json!({
            "watches": [
                {"name": "foos", "apiVersion": "example.com/v1", "kind": "Foo"},
                {"name": "secrets", "apiVersion": "v1", "kind": "Secret", "optional": true},
            ],
            "controllers": [{"name": "main", "primary": "foos"}],
        }));
        let set =
            ControllerSet::new("demo", descriptor, settings.into(), environment, Instant::now());
        set.gate.set_mode(Mode::Running);
        Self { server, set, calls: Arc::default(), tenure }
    }

    /// Makes this replica the leader in `term`, or without one a standby.
    pub fn elect(&self, term: Option<u64>) {
        self.tenure.send_replace(term.map(|term| Tenure {
            term,
            since: Instant::now(),
            until: None,
        }));
    }

    pub fn put_foos(&self, names: &[&str]) {
        for name in names {
            self.server.put(foo(name, 1));
        }
    }

    /// The informer of Foos.
    pub fn informer(&self) -> Arc<Informer> {
        self.set.views[0].informers(None).remove(0)
    }

    /// Answers each request for `resource` with the failure `code`, and ends the open watches.
    pub fn fail(&self, resource: &'static str, code: u16) {
        self.server.react(move |it| it.path.ends_with(resource).then(|| status(code, "Scripted")));
        self.server.close_watches();
    }

    /// Ends all scripted answers, and waits out the informers' backoff.
    pub async fn recover(&self) {
        self.server.react(|_| None);
        sleep(seconds(20)).await;
    }

    /// Starts workers whose reconciler is `script`.
    pub fn start<F>(&self, script: impl Fn(Arc<Job>) -> F + Send + Sync + 'static) -> Workers
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        Workers::start(&self.set, Arc::new(Scripted { script, calls: self.calls.clone() }))
    }

    /// The calls that have begun since it was last asked, once all tasks have settled.
    pub async fn calls(&self) -> Vec<Call> {
        settle().await;
        std::mem::take(&mut self.calls.lock())
    }

    /// The names of [`Self::calls`].
    pub async fn called(&self) -> Vec<String> {
        self.calls().await.into_iter().map(|call| call.name).collect()
    }

    /// The only one of [`Self::calls`].
    pub async fn call(&self) -> Call {
        let [call] = self.calls().await.try_into().expect("exactly one call");
        call
    }
}

struct Scripted<S> {
    script: S,
    calls: Arc<Mutex<Vec<Call>>>,
}

#[async_trait]
impl<S, F> Reconciler for Scripted<S>
where
    S: Fn(Arc<Job>) -> F + Send + Sync + 'static,
    F: Future<Output = Outcome> + Send + 'static,
{
    async fn reconcile(self: Arc<Self>, job: Arc<Job>) {
        self.calls.lock().push(Call {
            name: job.ticket.key.name().to_owned(),
            at: Instant::now(),
            causes: job.ticket.causes,
            failures: job.ticket.failures,
            is_deletion: job.ticket.deletion.is_some(),
            cache_behind: job.ticket.cache_behind,
        });
        let outcome = (self.script)(job.clone()).await;
        job.finish(outcome, None);
    }
}

pub fn descriptor(json: Value) -> Descriptor {
    Descriptor::parse("demo", &json.to_string()).unwrap()
}

pub fn foo(name: &str, size: u32) -> Value {
    json!({
        "apiVersion": "example.com/v1", "kind": "Foo",
        "metadata": {"namespace": "shop", "name": name},
        "spec": {"size": size},
    })
}

/// A write of a Foo that the server has answered with `reply`.
pub fn written(informer: &Arc<Informer>, reply: &Value, effect: Effect) -> Written {
    let text = |field: &str| reply["metadata"][field].as_str().unwrap();
    Written {
        source: Source::new(0, None),
        informer: informer.clone(),
        key: Key::new(text("namespace"), text("name")),
        uid: text("uid").into(),
        resource_version: Some(text("resourceVersion").parse().unwrap()),
        leaves_at: None,
        effect,
    }
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

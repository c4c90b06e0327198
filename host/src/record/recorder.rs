//! Deciding which calls are kept.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_capabilities::Plugin;
use berth_model::call::Message;
use berth_runtime::{Callee, Interceptor};
use berth_sandbox::{Cause, Host, Run, Runner};
use jiff::Timestamp;
use serde_json::Value;

use super::capture::Capture;
use super::format::{Base64, End, FORMAT, Recording, Text, VERSION};
use super::sensitive;
use super::store::{self, Store};

/// How long a slow disk holds up a call.
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Options {
    pub directory: PathBuf,
    /// The plugins whose successful calls are kept too.
    pub all: Vec<String>,
    /// Whether calls that touched Secrets, `configFrom` values or HTTP are kept.
    pub sensitive: bool,
    /// The plugins of which they are kept in any case.
    pub sensitive_for: Vec<String>,
    /// Where the modules are, of which it keeps copies.
    pub plugins: Vec<PathBuf>,
}

pub struct Recorder {
    options: Options,
    store: Arc<tokio::sync::Mutex<Store>>,
    /// Each plugin's reasons for a missing recording are logged once.
    said: parking_lot::Mutex<HashSet<(String, String)>>,
}

impl Recorder {
    /// Makes the directory, and checks that it can be written.
    pub fn new(options: Options) -> Result<Self, store::Error> {
        let store = Arc::new(Store::open(&options.directory)?.into());
        Ok(Self { options, store, said: Default::default() })
    }

    async fn save(&self, plugin: &Plugin, recording: Recording, all: bool) -> Result<(), String> {
        let name = &plugin.set.plugin;
        let (controller, key) = recording.subject();
        let module = plugin.settings().module.clone().unwrap_or_else(|| format!("{name}.wasm"));
        let modules = Vec::from_iter(self.options.plugins.iter().map(|place| place.join(&module)));
        let put = async {
            let mut store = self.store.clone().lock_owned().await;
            tokio::task::spawn_blocking(move || store.put(&recording, &modules, all)).await
        };
        let put = tokio::time::timeout(TIMEOUT, put).await.map_err(|_| "the disk is too slow")?;
        let file = put.map_err(|error| error.to_string())?.map_err(|error| error.to_string())?;
        let (key, file) = (key.as_str(), file.display());
        tracing::info!(plugin = name, controller, key, %file, "call recorded");
        Ok(())
    }
}

/// A call that is under way.
struct Taking<'a> {
    callee: Callee<'a>,
    time: Timestamp,
    capture: Arc<Capture>,
    /// Only a fresh instance is sure to replay alike. That is worth its cost when asked for.
    fresh: Option<Runner>,
    all: bool,
}

impl Taking<'_> {
    fn runner(&self) -> &Runner {
        self.fresh.as_ref().unwrap_or(self.callee.runner)
    }
}

impl Recorder {
    fn begin<'a>(&self, callee: Callee<'a>, host: Arc<dyn Host>) -> Taking<'a> {
        let (set, module) = (&callee.plugin.set, callee.module);
        let all = self.options.all.contains(&set.plugin);
        let fresh = (all && set.descriptor.reuse)
            .then(|| Runner::new(module.clone(), set.settings.limits, false));
        Taking { callee, time: Timestamp::now(), capture: Arc::new(Capture::new(host)), fresh, all }
    }

    /// `body` is that of a request to the handler.
    async fn end(&self, taking: Taking<'_>, request: &str, body: Option<Vec<u8>>, end: End) {
        let Taking { callee: Callee { plugin, module, .. }, time, capture, fresh, all } = taking;
        let aborted = matches!(&end, End::Trap { cause, .. } if cause == Cause::Aborted.as_str());
        if aborted || (end.is_success() && !all) {
            return;
        }
        let (name, settings) = (&plugin.set.plugin, plugin.settings());
        let reused = plugin.set.descriptor.reuse && fresh.is_none();
        let keep = async {
            let notes = capture.take().ok_or_else(|| store::Error::TooLarge.to_string())?;
            if !(self.options.sensitive || self.options.sensitive_for.contains(name))
                && let Some(what) =
                    sensitive::touched(plugin, request, body.as_deref(), &notes, reused)
            {
                return Err(format!(
                    "it touched {what}; --record-sensitive-for {name} records such calls"
                ));
            }
            let config = match notes.read_config || reused {
                true => plugin.config.json().to_owned(),
                false => Value::Object(settings.config.clone()).to_string(),
            };
            let since = |reading: &u64| (i128::from(*reading) - time.as_nanosecond()) as i64;
            let recording = Recording {
                format: FORMAT.into(),
                version: if body.is_some() { VERSION } else { 1 },
                plugin: name.clone(),
                module: module.digest().into(),
                time,
                reused,
                limits: settings.limits.into(),
                config: Text(config),
                request: Text(request.into()),
                body: body.map(Base64),
                seed: notes.seed,
                clock: notes.clock.iter().map(since).collect(),
                steps: notes.steps,
                end,
            };
            self.save(plugin, recording, all).await
        };
        if let Err(reason) = keep.await
            && self.said.lock().insert((name.clone(), reason.clone()))
        {
            tracing::warn!(plugin = name, reason, "call not recorded");
        }
    }
}

#[async_trait]
impl Interceptor for Recorder {
    async fn reconcile(
        &self,
        callee: Callee<'_>,
        request: &str,
        host: Arc<dyn Host>,
    ) -> Run<String> {
        let taking = self.begin(callee, host);
        let run = taking.runner().reconcile(request, taking.capture.clone()).await;
        self.end(taking, request, None, End::of_answer(&run.result)).await;
        run
    }

    async fn handle(
        &self,
        callee: Callee<'_>,
        request: Message,
        host: Arc<dyn Host>,
    ) -> Run<Message> {
        let taking = self.begin(callee, host);
        let run = taking.runner().handle(request.clone(), taking.capture.clone()).await;
        self.end(taking, &request.head, Some(request.body), End::of_response(&run.result)).await;
        run
    }

    async fn admit(&self, callee: Callee<'_>, request: &str, host: Arc<dyn Host>) -> Run<String> {
        callee.runner.admit(request, host).await
    }

    async fn convert(&self, callee: Callee<'_>, request: &str, host: Arc<dyn Host>) -> Run<String> {
        callee.runner.convert(request, host).await
    }
}

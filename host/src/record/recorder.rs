//! Deciding which calls are kept.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_capabilities::Plugin;
use berth_runtime::{Intercepted, Interceptor};
use berth_sandbox::{Cause, Host, Run, Runner};
use jiff::Timestamp;
use serde_json::Value;

use super::capture::Capture;
use super::format::{End, FORMAT, Recording, Text, VERSION};
use super::sensitive;
use super::store::{self, Store};

/// How long a slow disk holds up a call.
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Options {
    pub directory: PathBuf,
    /// The plugins whose successful calls are kept too.
    pub all: Vec<String>,
    /// Whether calls that touched Secrets, `configFrom` values or outbound HTTP are kept.
    pub sensitive: bool,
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

#[async_trait]
impl Interceptor for Recorder {
    async fn reconcile(&self, call: Intercepted<'_>, host: Arc<dyn Host>) -> Run<String> {
        let Intercepted { plugin, module, runner, request } = call;
        let (name, settings) = (&plugin.set.plugin, plugin.settings());
        let (all, reuses) = (self.options.all.contains(name), plugin.set.descriptor.reuse);
        // Only a fresh instance is sure to replay alike. That is worth its cost when asked for.
        let fresh = (all && reuses).then(|| Runner::new(module.clone(), settings.limits, false));
        let reused = reuses && fresh.is_none();

        let (time, capture) = (Timestamp::now(), Arc::new(Capture::new(host)));
        let run = fresh.as_ref().unwrap_or(runner).reconcile(request, capture.clone()).await;
        let end = End::of(&run.result);
        let aborted = run.result.as_ref().is_err_and(|trap| trap.cause == Cause::Aborted);
        if aborted || (end.is_success() && !all) {
            return run;
        }

        let keep = async {
            let notes = capture.take().ok_or_else(|| store::Error::TooLarge.to_string())?;
            if !self.options.sensitive
                && let Some(what) = sensitive::touched(plugin, request, &notes, reused)
            {
                return Err(format!("it touched {what}; --record-sensitive records such calls"));
            }
            let config = match notes.read_config || reused {
                true => plugin.config.json().to_owned(),
                false => Value::Object(settings.config.clone()).to_string(),
            };
            let since = |reading: &u64| (i128::from(*reading) - time.as_nanosecond()) as i64;
            let recording = Recording {
                format: FORMAT.into(),
                version: VERSION,
                plugin: name.clone(),
                module: module.digest().into(),
                time,
                reused,
                limits: settings.limits.into(),
                config: Text(config),
                request: Text(request.into()),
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
        run
    }
}

//! Deciding which calls are kept.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_model::call::Message;
use berth_model::settings::Limits;
use berth_runtime::{Callee, Interceptor};
use berth_sandbox::{Cause, Host, Run, Runner};
use jiff::Timestamp;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::capture::Capture;
use super::format::{Base64, End, Export, FORMAT, Recording, Text};
use super::store::{self, Store};
use super::{sensitive, webhooks};

/// How long a slow disk holds up a call.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The same for a webhook, whose request has a deadline. The writing goes on after it.
const WEBHOOK_TIMEOUT: Duration = Duration::from_millis(100);
/// A webhook's call that is dropped sooner was cancelled, as the shortest deadline is a second.
const OVERDUE: Duration = Duration::from_millis(500);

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

#[derive(Clone)]
pub struct Recorder {
    options: Arc<Options>,
    store: Arc<tokio::sync::Mutex<Store>>,
    /// Each plugin's reasons for a missing recording are logged once.
    said: Arc<parking_lot::Mutex<HashSet<(String, String)>>>,
}

/// A call that is under way.
struct Taking<'a> {
    callee: Callee<'a>,
    export: Option<Export>,
    time: Timestamp,
    limits: Limits,
    capture: Arc<Capture>,
    /// Only a fresh instance is sure to replay alike. That is worth its cost when asked for.
    fresh: Option<Runner>,
    all: bool,
}

/// A recording that is yet to be written.
struct Taken {
    recording: Recording,
    /// The name of its module's file.
    module: String,
    all: bool,
}

/// Records a webhook's call if that is dropped at its request's deadline.
struct Deadline<'a> {
    recorder: &'a Recorder,
    taking: &'a Taking<'a>,
    request: &'a str,
    /// Absent once the call has ended.
    began: Option<Instant>,
}

impl Taking<'_> {
    fn runner(&self) -> &Runner {
        self.fresh.as_ref().unwrap_or(self.callee.runner)
    }
}

impl Drop for Deadline<'_> {
    fn drop(&mut self) {
        let Self { recorder, taking, request, began } = *self;
        let Some(timeout) = began.map(|it| it.elapsed()).filter(|it| *it >= OVERDUE) else {
            return;
        };
        let message = format!("its request ended after {timeout:.1?}, with no answer");
        let end = End::Trap { cause: Cause::Timeout.as_str().into(), message, own: false };
        let taken = recorder.take(taking, request, None, end, false);
        if let (Some(mut taken), Ok(runtime)) = (taken, Handle::try_current()) {
            // So a replay is given no more time than the call had.
            taken.recording.limits = Limits { timeout, ..taking.limits }.into();
            runtime.spawn(recorder.clone().save(taken));
        }
    }
}

impl Recorder {
    /// Makes the directory, and checks that it can be written.
    pub fn new(options: Options) -> Result<Self, store::Error> {
        let store = Arc::new(Store::open(&options.directory)?.into());
        Ok(Self { options: options.into(), store, said: Arc::default() })
    }

    fn begin<'a>(
        &self,
        callee: Callee<'a>,
        export: Option<Export>,
        host: Arc<dyn Host>,
    ) -> Taking<'a> {
        let (set, module) = (&callee.plugin.set, callee.module);
        let (all, limits) = (self.options.all.contains(&set.plugin), set.settings.limits);
        let runner = if export.is_some() { Runner::reserved } else { Runner::new };
        // A single instance is there for what it remembers.
        let is_replaceable = set.descriptor.reuse && (export.is_some() || !set.descriptor.single);
        let fresh = (all && is_replaceable)
            .then(|| runner(module.clone(), limits, false).with_env(callee.plugin.config.env()));
        let capture = Arc::new(Capture::new(host));
        Taking { callee, export, time: Timestamp::now(), limits, capture, fresh, all }
    }

    /// `body` is that of a request to the handler.
    async fn end(&self, taking: Taking<'_>, request: &str, body: Option<Vec<u8>>, end: End) {
        let is_success = end.is_success();
        if let Some(taken) = self.take(&taking, request, body, end, is_success) {
            self.clone().save(taken).await;
        }
    }

    /// Makes the call of a webhook or of a conversion.
    async fn review(
        &self,
        callee: Callee<'_>,
        export: Export,
        request: &str,
        host: Arc<dyn Host>,
    ) -> Run<String> {
        let taking = self.begin(callee, Some(export), host);
        let mut deadline =
            Deadline { recorder: self, taking: &taking, request, began: Some(Instant::now()) };
        let run = match export {
            Export::Admit => taking.runner().admit(request, taking.capture.clone()).await,
            Export::Convert => taking.runner().convert(request, taking.capture.clone()).await,
        };
        deadline.began.take();
        let is_success = run.result.as_ref().is_ok_and(|answer| {
            webhooks::is_success(export, &callee.plugin.set.descriptor, request, answer)
        });
        let end = End::of_answer(&run.result);
        if let Some(taken) = self.take(&taking, request, None, end, is_success) {
            let saving = tokio::spawn(self.clone().save(taken));
            tokio::time::timeout(WEBHOOK_TIMEOUT, saving).await.ok();
        }
        run
    }

    /// `None` if the call is not to be kept.
    fn take(
        &self,
        taking: &Taking<'_>,
        request: &str,
        body: Option<Vec<u8>>,
        end: End,
        is_success: bool,
    ) -> Option<Taken> {
        let Taking { callee: Callee { plugin, module, .. }, export, time, all, .. } = *taking;
        let aborted = matches!(&end, End::Trap { cause, .. } if cause == Cause::Aborted.as_str());
        if aborted || (is_success && !all) {
            return None;
        }
        let (name, settings) = (&plugin.set.plugin, plugin.settings());
        let reused = plugin.set.descriptor.reuse && taking.fresh.is_none();
        let Some(notes) = taking.capture.take() else {
            self.leave_out(name, store::Error::TooLarge.to_string());
            return None;
        };
        if !(self.options.sensitive || self.options.sensitive_for.contains(name))
            && let Some(what) = sensitive::touched(plugin, request, body.as_deref(), &notes, reused)
        {
            let remedy = format!("--record-sensitive-for {name} records such calls");
            self.leave_out(name, format!("it touched {what}; {remedy}"));
            return None;
        }
        let config = match notes.read_config || reused {
            true => plugin.config.json().to_owned(),
            false => Value::Object(settings.config.clone()).to_string(),
        };
        let since = |reading: &u64| (i128::from(*reading) - time.as_nanosecond()) as i64;
        let recording = Recording {
            format: FORMAT.into(),
            version: match (export, &body) {
                (None, None) => 1,
                (None, Some(_)) => 2,
                (Some(_), _) => 3,
            },
            plugin: name.clone(),
            module: module.digest().into(),
            time,
            reused,
            single: plugin.set.descriptor.single && export.is_none(),
            limits: taking.limits.into(),
            config: Text(config),
            env: plugin.config.env().iter().cloned().collect(),
            export,
            request: Text(request.into()),
            body: body.map(Base64),
            seed: notes.seed,
            clock: notes.clock.iter().map(since).collect(),
            steps: notes.steps,
            end,
        };
        let module = settings.module.clone().unwrap_or_else(|| format!("{name}.wasm"));
        Some(Taken { recording, module, all })
    }

    async fn save(self, Taken { recording, module, all }: Taken) {
        let (plugin, (controller, key)) = (recording.plugin.clone(), recording.subject());
        let modules = Vec::from_iter(self.options.plugins.iter().map(|place| place.join(&module)));
        let put = async {
            let mut store = self.store.clone().lock_owned().await;
            let put = tokio::task::spawn_blocking(move || store.put(&recording, &modules, all));
            put.await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
        };
        let put = tokio::time::timeout(TIMEOUT, put).await;
        match put.unwrap_or_else(|_| Err("the disk is too slow".into())) {
            Ok(file) => {
                let (key, file) = (key.as_str(), file.display());
                tracing::info!(plugin, controller, key, %file, "call recorded");
            }
            Err(reason) => self.leave_out(&plugin, reason),
        }
    }

    fn leave_out(&self, plugin: &str, reason: String) {
        if self.said.lock().insert((plugin.to_owned(), reason.clone())) {
            tracing::warn!(plugin, reason, "call not recorded");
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
        let taking = self.begin(callee, None, host);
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
        let taking = self.begin(callee, None, host);
        let run = taking.runner().handle(request.clone(), taking.capture.clone()).await;
        self.end(taking, &request.head, Some(request.body), End::of_response(&run.result)).await;
        run
    }

    async fn admit(&self, callee: Callee<'_>, request: &str, host: Arc<dyn Host>) -> Run<String> {
        self.review(callee, Export::Admit, request, host).await
    }

    async fn convert(&self, callee: Callee<'_>, request: &str, host: Arc<dyn Host>) -> Run<String> {
        self.review(callee, Export::Convert, request, host).await
    }
}

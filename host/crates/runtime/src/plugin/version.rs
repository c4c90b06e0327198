//! One version of a plugin, from its first subscription to its last call.

use std::sync::Arc;
use std::time::Duration;

use berth_engine::{ControllerSet, Gate, Mode, Obstacle, Workers};
use berth_system::task::vital;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::files::Files;
use super::life::Plugin;
use super::load::Loaded;
use super::supervisor::Shared;
use crate::calls::{Caller, Context};

/// A plugin that waits says so after the first of these, and then at the second.
const REMINDERS: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(30));
const EVENTS_FLUSH: Duration = Duration::from_secs(1);

/// Dropping it cuts its calls short and releases its informers.
pub struct Version {
    pub context: Arc<Context>,
    pub files: Files,
    /// When its loading began.
    pub began: Instant,
    workers: Workers,
    _upkeep: JoinSet<()>,
}

impl Version {
    /// Starts its informers. It is not called until its gate's mode says so.
    pub fn start(
        plugin: &Plugin,
        shared: &Shared,
        files: Files,
        loaded: Loaded,
        began: Instant,
    ) -> Self {
        let Loaded { module, settings, config, descriptor } = loaded;
        let set =
            ControllerSet::new(&plugin.name, descriptor, settings, shared.environment.clone());
        let context = Context::new(
            module,
            config,
            set.clone(),
            plugin.account.clone(),
            shared.tracer.clone(),
        );
        if let Some(recorder) = &shared.recorder {
            context.witness.get_or_init(|| recorder.clone());
        }
        let caller = Caller { context: context.clone(), parameters: serde_json::Value::Null };
        let mut upkeep = JoinSet::new();
        let kept = context.clone();
        upkeep.spawn(vital("events", async move {
            tokio::join!(kept.events.deliver(&kept.set), remind(&kept));
        }));
        Self {
            workers: Workers::start(&set, Arc::new(caller)),
            context,
            files,
            began,
            _upkeep: upkeep,
        }
    }

    pub fn gate(&self) -> &Gate {
        &self.context.set.gate
    }

    /// Resolves when its caches may be read.
    pub async fn synced(&self) {
        let mut changes = self.gate().changes();
        while self.context.set.gate.synced().is_err() {
            changes.next().await;
        }
    }

    /// Starts no more reconciles, and waits for those in flight. Its handler is still served.
    pub async fn drain(&mut self) {
        if self.gate().mode() == Mode::Running {
            self.gate().set_mode(Mode::Draining);
        }
        self.workers.finish().await;
        let context = &self.context;
        context.declared.finish().await;
        tokio::time::timeout(EVENTS_FLUSH, context.events.flush(&context.set)).await.ok();
    }

    /// Waits for the requests that its handler is answering.
    pub async fn retire(self) {
        self.context.serving.close();
        self.context.serving.wait().await;
    }
}

impl Drop for Version {
    fn drop(&mut self) {
        self.gate().set_mode(Mode::Stopped);
        self.context.declared.clear();
    }
}

async fn remind(context: &Context) {
    tokio::time::sleep(REMINDERS.0).await;
    loop {
        let set = &context.set;
        if let Some(Obstacle { reason, cause }) = set.gate.obstacle() {
            let candidate = Some(true).filter(|_| set.gate.mode() == Mode::Candidate);
            tracing::warn!(plugin = set.plugin, candidate, reason, cause, "plugin is waiting");
        }
        context.declared.tidy();
        tokio::time::sleep(REMINDERS.1).await;
    }
}

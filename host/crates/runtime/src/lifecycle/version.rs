//! One version of a plugin, from its first subscription to its last call.

use std::sync::Arc;
use std::time::Duration;

use berth_capabilities::Plugin;
use berth_engine::{Gate, Mode, Obstacle, Workers};
use berth_system::task::vital;
use berth_webhooks::{Registration, Webhooks};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::context::Context;
use crate::source::Release;

/// A plugin that waits says so after the first of these, and then at the second.
const REMINDERS: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(30));
const EVENTS_FLUSH: Duration = Duration::from_secs(1);
const NAMESPACES_WAIT: Duration = Duration::from_secs(5);
const WEBHOOKS_WAIT: Duration = Duration::from_secs(30);
/// Between two looks at it, and the longest wait. A standby's files may come a minute before the leader's.
const REGISTRATION: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(120));

/// Dropping it cuts its calls short and releases its informers.
pub struct Version {
    pub context: Arc<Context>,
    pub release: Release,
    /// When its loading began.
    pub began: Instant,
    workers: Workers,
    _upkeep: JoinSet<()>,
}

impl Version {
    /// It is not called until its gate's mode says so. `task` ends with it at the latest.
    pub fn start(
        context: Arc<Context>,
        release: Release,
        began: Instant,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        let mut upkeep = JoinSet::new();
        upkeep.spawn(vital("crds", task));
        let plugin = context.plugin.clone();
        upkeep.spawn(vital("events", async move {
            tokio::join!(plugin.events.deliver(&plugin.set), remind(&plugin));
        }));
        let set = &context.plugin.set;
        Self {
            workers: Workers::start(set, context.reconciler()).with_mapper(set, context.clone()),
            context,
            release,
            began,
            _upkeep: upkeep,
        }
    }

    pub fn gate(&self) -> &Gate {
        &self.context.plugin.set.gate
    }

    /// Resolves when its caches may be read.
    pub async fn synced(&self) {
        let mut changes = self.gate().changes();
        while self.context.plugin.set.gate.synced().is_err() {
            changes.next().await;
        }
    }

    /// Whether one of its webhooks can answer.
    pub fn is_admitting(&self) -> bool {
        self.context
            .plugin
            .set
            .descriptor
            .webhooks
            .iter()
            .any(|it| self.context.may_admit(it).is_ok())
    }

    /// Resolves when all its webhooks can answer, or after a while.
    pub async fn can_admit(&self) {
        let (mut changes, webhooks) =
            (self.gate().changes(), &self.context.plugin.set.descriptor.webhooks);
        let synced = async {
            while webhooks.iter().any(|it| self.context.may_admit(it).is_err()) {
                changes.next().await;
            }
        };
        tokio::time::timeout(WEBHOOKS_WAIT, synced).await.ok();
    }

    /// Resolves when API servers have had time to learn of its webhooks, or after a while.
    pub async fn is_registered(&self, webhooks: &Webhooks) {
        let set = &self.context.plugin.set;
        let is_done = || {
            set.descriptor
                .webhooks
                .iter()
                .all(|it| webhooks.registration(&it.path(&set.plugin)) == Registration::Done)
        };
        let registered = async {
            // Twice in a row, as the first may be of the version before.
            let mut times = 0;
            while times < 2 {
                tokio::time::sleep(REGISTRATION.0).await;
                times = if is_done() { times + 1 } else { 0 };
            }
        };
        tokio::time::timeout(REGISTRATION.1, registered).await.ok();
    }

    /// Resolves when it knows which namespaces are its own, or after a while.
    pub async fn knows_namespaces(&self) {
        let mut changes = self.gate().changes();
        let known = async {
            while !self.context.plugin.set.confinement.is_resolved() {
                changes.next().await;
            }
        };
        tokio::time::timeout(NAMESPACES_WAIT, known).await.ok();
    }

    /// Starts no more reconciles, and waits for those in flight. Its handler and webhooks are still served.
    pub async fn drain(&mut self) {
        if self.gate().mode() == Mode::Running {
            self.gate().set_mode(Mode::Draining);
        }
        self.workers.finish().await;
        let plugin = &self.context.plugin;
        plugin.declared.finish().await;
        tokio::time::timeout(EVENTS_FLUSH, plugin.events.flush(&plugin.set)).await.ok();
    }

    /// Waits for the requests that its handler and its webhooks are answering.
    pub async fn retire(self) {
        self.context.serving.close();
        self.context.serving.wait().await;
    }
}

impl Drop for Version {
    fn drop(&mut self) {
        self.gate().set_mode(Mode::Stopped);
        self.context.plugin.declared.clear();
    }
}

async fn remind(plugin: &Plugin) {
    tokio::time::sleep(REMINDERS.0).await;
    loop {
        let set = &plugin.set;
        if let Some(Obstacle { reason, cause }) = set.gate.obstacle() {
            let candidate = Some(true).filter(|_| set.gate.mode() == Mode::Candidate);
            tracing::warn!(plugin = set.plugin, candidate, reason, cause, "plugin is waiting");
        }
        plugin.declared.tidy(set);
        tokio::time::sleep(REMINDERS.1).await;
    }
}

//! One plugin's life: each change of its files is readied while the old version runs.

use std::sync::Arc;
use std::time::Duration;

use berth_engine::Mode;
use berth_model::grant;
use berth_model::settings::Settings;
use berth_system::pace;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::fault::{Fault, Reason};
use super::files::Files;
use super::load::load;
use super::supervisor::Shared;
use super::version::Version;
use crate::calls::{Account, Context};

/// A compile or a describe may fail for want of memory or time, so it is tried again.
const RETRIES: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(3600));

pub struct Plugin {
    pub name: String,
    pub account: Arc<Account>,
    pub standing: Mutex<Standing>,
}

/// What others may see of a plugin's life.
#[derive(Clone, Default)]
pub struct Standing {
    pub running: Option<Arc<Context>>,
    pub candidate: Option<Candidate>,
    /// By the last settings that could be read.
    pub optional: bool,
    /// How long its first version to sync took.
    pub sync_time: Option<Duration>,
}

#[derive(Clone)]
pub struct Candidate {
    pub digest: Option<String>,
    pub stage: Stage,
}

#[derive(Clone)]
pub enum Stage {
    Loading,
    Syncing(Arc<Context>),
    Refused(Fault),
}

struct Life {
    plugin: Arc<Plugin>,
    shared: Arc<Shared>,
    running: Option<Version>,
    wanted: watch::Receiver<Option<Files>>,
}

/// Runs whatever `wanted` holds, until it holds nothing and its sender is gone.
pub async fn live(
    plugin: Arc<Plugin>,
    shared: Arc<Shared>,
    mut wanted: watch::Receiver<Option<Files>>,
) {
    let mut life = Life { plugin, shared, running: None, wanted: wanted.clone() };
    let mut failures = 0;
    loop {
        let files = wanted.borrow_and_update().clone();
        let mut retry = Duration::MAX;
        match files {
            None => life.end().await,
            Some(files) => {
                let prepared = tokio::select! {
                    prepared = life.prepare(&files, failures > 0) => prepared,
                    Ok(()) = wanted.changed() => {
                        failures = 0;
                        continue;
                    }
                };
                match prepared {
                    Ok(Some(version)) => life.switch(version).await,
                    Ok(None) => life.plugin.standing.lock().candidate = None,
                    Err(fault) => {
                        failures += 1;
                        if matches!(fault.reason, Reason::InvalidModule | Reason::InvalidDescriptor)
                        {
                            retry = pace::backoff(RETRIES.0, RETRIES.1, failures);
                        }
                        life.refuse(&files, fault, failures == 1).await;
                    }
                }
            }
        }
        tokio::select! {
            changed = wanted.changed() => match changed {
                Ok(()) => failures = 0,
                Err(_) => return,
            },
            () = tokio::time::sleep(retry) => {}
            () = life.note_first_sync() => {}
        }
    }
}

impl Life {
    fn show(&self, files: &Files, stage: Stage) {
        self.plugin.standing.lock().candidate = Some(Candidate { digest: files.digest(), stage });
    }

    /// Gives a version that is ready to take over, or none if the running one is what is wanted.
    async fn prepare(&self, files: &Files, retrying: bool) -> Result<Option<Version>, Fault> {
        if let Ok(settings) = &files.settings {
            self.plugin.standing.lock().optional = settings.optional;
            self.restrict(settings);
        }
        let alive = self.running.as_ref().filter(|running| running.gate().mode() != Mode::Stopped);
        if alive.is_some_and(|running| running.files == *files) {
            return Ok(None);
        }
        if !retrying {
            self.show(files, Stage::Loading);
        }
        let began = Instant::now();
        let mut loaded = load(&self.shared.sandbox, &self.plugin.name, files).await?;
        loaded.authorise(files, self.shared.require_grants)?;
        if let Some(running) = &self.running {
            loaded.config = loaded.config.succeeding(&running.context.config).into();
        }
        let version = Version::start(&self.plugin, &self.shared, files.clone(), loaded, began);
        // Only a version that has worked is worth keeping until the new one can.
        let worked = self.plugin.standing.lock().sync_time.is_some();
        if worked && alive.is_some_and(|running| running.gate().mode() == Mode::Running) {
            self.show(files, Stage::Syncing(version.context.clone()));
            version.synced().await;
        }
        Ok(Some(version))
    }

    /// Applies to the running version what new settings take away, whatever becomes of the rest.
    fn restrict(&self, new: &Settings) {
        let Some(running) = self.running.as_ref().filter(|r| r.gate().mode() != Mode::Stopped)
        else {
            return;
        };
        // Only its own settings resume it: an edit may lift a pause and mend the config at once.
        if !stop_if_narrower(&running.context, new, self.shared.require_grants)
            && (new.paused || new == running.context.settings())
        {
            running.gate().set_mode(mode_of(new));
        }
    }

    /// Never resolves. Draining can take long, and must not shield `versions` from newer settings.
    fn keep_restricting(&self, versions: Vec<Arc<Context>>) -> impl Future<Output = ()> + use<> {
        let (mut wanted, require_grants) = (self.wanted.clone(), self.shared.require_grants);
        async move {
            loop {
                let files = wanted.borrow_and_update().clone();
                if let Some(Ok(new)) = files.map(|files| files.settings) {
                    for context in &versions {
                        let gate = &context.set.gate;
                        if gate.mode() != Mode::Stopped
                            && !stop_if_narrower(context, &new, require_grants)
                            && new.paused
                        {
                            gate.set_mode(Mode::Paused);
                        }
                    }
                }
                if wanted.changed().await.is_err() {
                    return std::future::pending().await;
                }
            }
        }
    }

    async fn switch(&mut self, new: Version) {
        let versions = self.running.iter().chain([&new]).map(|version| version.context.clone());
        tokio::select! {
            biased;
            () = self.keep_restricting(versions.collect()) => {}
            () = self.hand_over(new) => {}
        }
    }

    async fn hand_over(&mut self, new: Version) {
        let (plugin, digest) = (&self.plugin.name, new.context.module.digest());
        if let Some(old) = &mut self.running {
            self.plugin.standing.lock().candidate = Some(Candidate {
                digest: Some(digest.to_owned()),
                stage: Stage::Syncing(new.context.clone()),
            });
            old.drain().await;
            new.context.set.inherit(&old.context.set);
            new.context.declared.inherit(&old.context.declared);
            self.plugin.account.usage().reloads += 1;
            tracing::info!(plugin, digest, "plugin reloaded");
        } else {
            tracing::info!(plugin, digest, "plugin loaded");
        }
        if new.gate().mode() == Mode::Candidate {
            new.gate().set_mode(mode_of(new.context.settings()));
        }
        {
            let mut standing = self.plugin.standing.lock();
            (standing.running, standing.candidate) = (Some(new.context.clone()), None);
        }
        if let Some(old) = self.running.replace(new) {
            old.retire().await;
        }
    }

    async fn refuse(&mut self, files: &Files, fault: Fault, is_news: bool) {
        let stopped = self.running.take_if(|running| running.gate().mode() == Mode::Stopped);
        let (plugin, error) = (&self.plugin.name, &fault.message);
        match (&self.running, is_news) {
            (Some(_), true) => {
                tracing::error!(plugin, error, "new version refused; the old one runs on")
            }
            (None, true) => tracing::error!(plugin, error, "plugin failed"),
            (_, false) => {}
        }
        self.show(files, Stage::Refused(fault));
        if let Some(mut stopped) = stopped {
            self.plugin.standing.lock().running = None;
            stopped.drain().await;
        }
    }

    async fn end(&mut self) {
        self.plugin.standing.lock().candidate = None;
        if let Some(mut running) = self.running.take() {
            tokio::select! {
                biased;
                () = self.keep_restricting(vec![running.context.clone()]) => {}
                () = async { running.drain().await; running.retire().await } => {}
            }
            tracing::info!(plugin = self.plugin.name, "plugin stopped");
        }
        *self.plugin.standing.lock() = Standing::default();
    }

    /// Never resolves.
    async fn note_first_sync(&self) {
        let first = self.plugin.standing.lock().sync_time.is_none();
        if let Some(running) = self.running.as_ref().filter(|_| first) {
            running.synced().await;
            let time = running.began.elapsed();
            self.plugin.standing.lock().sync_time = Some(time);
            tracing::info!(
                plugin = self.plugin.name,
                seconds = time.as_secs_f64(),
                "plugin synced"
            );
        }
        std::future::pending().await
    }
}

/// Says whether `new` takes rights away from the version, and if so stops it for good.
fn stop_if_narrower(context: &Context, new: &Settings, require_grants: bool) -> bool {
    let declared = context.declared.sets();
    let sets = [&context.set].into_iter().chain(declared.iter().map(|(_, set)| set));
    let descriptors = Vec::from_iter(sets.map(|set| &set.descriptor));
    let narrower = grant::narrows(context.settings(), new, &descriptors, require_grants);
    if narrower {
        tracing::info!(plugin = context.set.plugin, "plugin stopped, as its grants are narrower");
        context.set.gate.set_mode(Mode::Stopped);
    }
    narrower
}

fn mode_of(settings: &Settings) -> Mode {
    if settings.paused { Mode::Paused } else { Mode::Running }
}

//! One plugin's life: each new release is readied while the old version runs.

#[cfg(test)]
mod fixture;
mod report;
mod slot;
#[cfg(test)]
mod tests;
mod version;

use std::sync::Arc;
use std::time::Duration;

use berth_engine::Mode;
use berth_model::grant;
use berth_model::settings::Settings;
use berth_system::pace;
use tokio::sync::watch;
use tokio::time::Instant;

pub use self::report::InformerTable;
pub use self::slot::{Candidate, Slot, Stage, State};
use self::version::Version;
use crate::context::Context;
use crate::fault::{Fault, Reason};
use crate::host::Host;
use crate::source::Release;

/// A compile or a describe may fail for want of memory or time, so it is tried again.
const RETRIES: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(3600));

struct Life {
    slot: Arc<Slot>,
    host: Arc<Host>,
    running: Option<Version>,
    wanted: watch::Receiver<Option<Release>>,
}

/// Runs whatever `wanted` holds, until it holds nothing and its sender is gone.
pub async fn live(slot: Arc<Slot>, host: Arc<Host>, mut wanted: watch::Receiver<Option<Release>>) {
    let mut life = Life { slot, host, running: None, wanted: wanted.clone() };
    let mut failures = 0;
    loop {
        let release = wanted.borrow_and_update().clone();
        let mut retry = Duration::MAX;
        match release {
            None => life.end().await,
            Some(release) => {
                let prepared = tokio::select! {
                    prepared = life.prepare(&release, failures > 0) => prepared,
                    Ok(()) = wanted.changed() => {
                        failures = 0;
                        continue;
                    }
                };
                match prepared {
                    Ok(Some(version)) => life.switch(version).await,
                    Ok(None) => life.slot.state.lock().candidate = None,
                    Err(fault) => {
                        failures += 1;
                        if matches!(fault.reason, Reason::InvalidModule | Reason::InvalidDescriptor)
                        {
                            retry = pace::backoff(RETRIES.0, RETRIES.1, failures);
                        }
                        life.refuse(&release, fault, failures == 1).await;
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
    fn show(&self, release: &Release, stage: Stage) {
        self.slot.state.lock().candidate = Some(Candidate { digest: release.digest(), stage });
    }

    /// Gives a version that is ready to take over, or none if the running one is what is wanted.
    async fn prepare(&self, release: &Release, retrying: bool) -> Result<Option<Version>, Fault> {
        if let Ok(settings) = &release.settings {
            self.slot.state.lock().optional = settings.optional;
            self.restrict(settings);
        }
        let alive = self.running.as_ref().filter(|running| running.gate().mode() != Mode::Stopped);
        if alive.is_some_and(|running| running.release == *release) {
            return Ok(None);
        }
        if !retrying {
            self.show(release, Stage::Loading);
        }
        let began = Instant::now();
        let mut loaded = self.host.loader.load(&self.slot.name, release).await?;
        loaded.authorise(release, self.host.require_grants)?;
        if let Some(running) = &self.running {
            loaded.config = loaded.config.succeeding(&running.context.plugin.config).into();
        }
        let context = self.host.start(&self.slot.name, loaded, self.slot.account.clone(), began);
        let version = Version::start(context, release.clone(), began);
        // Only a version that has worked is worth keeping until the new one can.
        let worked = self.slot.state.lock().sync_time.is_some();
        if worked && alive.is_some_and(|running| running.gate().mode() == Mode::Running) {
            self.show(release, Stage::Syncing(version.context.clone()));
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
        if !stop_if_narrower(&running.context, new, self.host.require_grants)
            && (new.paused || new == running.context.plugin.settings())
        {
            running.gate().set_mode(mode_of(new));
        }
    }

    /// Never resolves. Draining can take long, and must not shield `versions` from newer settings.
    fn keep_restricting(&self, versions: Vec<Arc<Context>>) -> impl Future<Output = ()> + use<> {
        let (mut wanted, require_grants) = (self.wanted.clone(), self.host.require_grants);
        async move {
            loop {
                let release = wanted.borrow_and_update().clone();
                if let Some(Ok(new)) = release.map(|release| release.settings) {
                    for context in &versions {
                        let gate = &context.plugin.set.gate;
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
        let (plugin, digest) = (&self.slot.name, new.context.guest.digest());
        if let Some(old) = &mut self.running {
            self.slot.state.lock().candidate = Some(Candidate {
                digest: Some(digest.to_owned()),
                stage: Stage::Syncing(new.context.clone()),
            });
            tokio::join!(old.drain(), new.knows_namespaces());
            new.context.plugin.set.inherit(&old.context.plugin.set);
            new.context.plugin.declared.inherit(&old.context.plugin.declared);
            self.slot.account.usage().reloads += 1;
            tracing::info!(plugin, digest, "plugin reloaded");
        } else {
            tracing::info!(plugin, digest, "plugin loaded");
        }
        if new.gate().mode() == Mode::Candidate {
            new.gate().set_mode(mode_of(new.context.plugin.settings()));
        }
        {
            let mut state = self.slot.state.lock();
            (state.running, state.candidate) = (Some(new.context.clone()), None);
        }
        if let Some(old) = self.running.replace(new) {
            old.retire().await;
        }
    }

    async fn refuse(&mut self, release: &Release, fault: Fault, is_news: bool) {
        let stopped = self.running.take_if(|running| running.gate().mode() == Mode::Stopped);
        let (plugin, error) = (&self.slot.name, &fault.message);
        match (&self.running, is_news) {
            (Some(_), true) => {
                tracing::error!(plugin, error, "new version refused; the old one runs on")
            }
            (None, true) => tracing::error!(plugin, error, "plugin failed"),
            (_, false) => {}
        }
        self.show(release, Stage::Refused(fault));
        if let Some(mut stopped) = stopped {
            self.slot.state.lock().running = None;
            stopped.drain().await;
        }
    }

    async fn end(&mut self) {
        self.slot.state.lock().candidate = None;
        if let Some(mut running) = self.running.take() {
            tokio::select! {
                biased;
                () = self.keep_restricting(vec![running.context.clone()]) => {}
                () = async { running.drain().await; running.retire().await } => {}
            }
            tracing::info!(plugin = self.slot.name, "plugin stopped");
        }
        *self.slot.state.lock() = State::default();
    }

    /// Never resolves.
    async fn note_first_sync(&self) {
        let first = self.slot.state.lock().sync_time.is_none();
        if let Some(running) = self.running.as_ref().filter(|_| first) {
            running.synced().await;
            let time = running.began.elapsed();
            self.slot.state.lock().sync_time = Some(time);
            tracing::info!(plugin = self.slot.name, seconds = time.as_secs_f64(), "plugin synced");
        }
        std::future::pending().await
    }
}

/// Says whether `new` takes rights away from the version, and if so stops it for good.
fn stop_if_narrower(context: &Context, new: &Settings, require_grants: bool) -> bool {
    let declared = context.plugin.declared.sets();
    let sets = [&context.plugin.set].into_iter().chain(declared.iter().map(|(_, set)| set));
    let descriptors = Vec::from_iter(sets.map(|set| &set.descriptor));
    let narrower = grant::narrows(context.plugin.settings(), new, &descriptors, require_grants);
    if narrower {
        tracing::info!(
            plugin = context.plugin.set.plugin,
            "plugin stopped, as its grants are narrower"
        );
        context.plugin.set.gate.set_mode(Mode::Stopped);
    }
    narrower
}

fn mode_of(settings: &Settings) -> Mode {
    if settings.paused { Mode::Paused } else { Mode::Running }
}

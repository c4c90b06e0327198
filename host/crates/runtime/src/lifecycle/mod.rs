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
use crate::crds::{self, Applier, Extent};
use crate::fault::{Fault, Reason};
use crate::host::Host;
use crate::source::Release;

/// A compile or a describe may fail for want of memory or time, so it is tried again.
const RETRIES: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(3600));
/// For what a registry or an API server has refused, or may be mended there.
const REMOTE_RETRIES: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(300));

/// How long a release that has never been ready gets to sync, before the last good one is started.
const PATIENCE: Duration = Duration::from_secs(5);

struct Life {
    slot: Arc<Slot>,
    host: Arc<Host>,
    running: Option<Version>,
    wanted: watch::Receiver<Option<Release>>,
}

enum Attempt {
    /// Something else is wanted now.
    Superseded,
    Over,
    /// With the first and the longest pause, if another may succeed.
    Failed(Option<(Duration, Duration)>),
}

/// Why a release is being readied.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    New,
    Retry,
    /// It is the last good one, and the status goes on showing the refusal of the newer.
    Fallback,
}

/// Runs whatever `wanted` holds, until it holds nothing and its sender is gone.
pub async fn live(slot: Arc<Slot>, host: Arc<Host>, wanted: watch::Receiver<Option<Release>>) {
    let mut life = Life { slot, host, running: None, wanted };
    let mut failures = 0;
    loop {
        let release = life.wanted.borrow_and_update().clone();
        let mut retry = Duration::MAX;
        match release {
            None => life.end().await,
            Some(release) => match life.attempt(&release, failures).await {
                Attempt::Superseded => {
                    failures = 0;
                    continue;
                }
                Attempt::Over => {}
                Attempt::Failed(pauses) => {
                    failures += 1;
                    retry = pauses
                        .map_or(retry, |(first, longest)| pace::backoff(first, longest, failures));
                }
            },
        }
        let mut wanted = life.wanted.clone();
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
        self.slot.state.lock().candidate = Some(Candidate::of(release, stage));
        self.host.changed.notify_one();
    }

    async fn attempt(&mut self, release: &Release, failures: u32) -> Attempt {
        let occasion = if failures == 0 { Occasion::New } else { Occasion::Retry };
        let fault = match self.run(release, occasion).await {
            None => return Attempt::Superseded,
            Some(Ok(())) => return Attempt::Over,
            Some(Err(fault)) if fault.reason == Reason::Pending => return Attempt::Over,
            Some(Err(fault)) => fault,
        };
        let mut pauses = retries(&fault);
        let last_good = release.last_good();
        self.slot.state.lock().is_falling_back = last_good.is_some() && failures == 0;
        self.refuse(release, fault, failures == 0).await;
        if let Some(last_good) = last_good {
            match self.run(last_good, Occasion::Fallback).await {
                None => return Attempt::Superseded,
                Some(Ok(())) => {}
                Some(Err(fault)) if fault.reason == Reason::Pending => {
                    return Attempt::Failed(pauses);
                }
                Some(Err(fault)) => {
                    if failures == 0 {
                        tracing::error!(
                            plugin = self.slot.name,
                            error = fault.message,
                            "the last good release is refused too"
                        );
                    }
                    pauses = pauses.into_iter().chain(retries(&fault)).min();
                }
            }
        }
        self.slot.state.lock().is_falling_back = false;
        Attempt::Failed(pauses)
    }

    /// Makes `release` the running version. None if another is wanted before it is ready.
    async fn run(&mut self, release: &Release, occasion: Occasion) -> Option<Result<(), Fault>> {
        let prepared = self.unless_superseded(self.prepare(release, occasion)).await?;
        if let (Ok(Some(version)), None) = (&prepared, &self.running)
            && let Some(last_good) = release.last_good()
            && !version.context.plugin.settings().paused
        {
            self.stand_in(last_good, version).await?;
        }
        match prepared {
            Ok(Some(version)) => self.switch(version, occasion).await,
            Ok(None) if occasion == Occasion::Fallback => {}
            Ok(None) => self.slot.state.lock().candidate = None,
            Err(fault) => return Some(Err(fault)),
        }
        Some(Ok(()))
    }

    /// Runs `last_good` until `new` has synced, if that takes long, as a replica does that ran it before.
    async fn stand_in(&mut self, last_good: &Release, new: &Version) -> Option<()> {
        self.show(&new.release, Stage::Syncing(new.context.clone()));
        if self.unless_superseded(tokio::time::timeout(PATIENCE, new.synced())).await?.is_err()
            && let Ok(Some(old)) =
                self.unless_superseded(self.prepare(last_good, Occasion::Fallback)).await?
        {
            self.switch(old, Occasion::Fallback).await;
            let synced = async {
                tokio::select! { () = new.synced() => {}, () = self.note_first_sync() => {} }
            };
            self.unless_superseded(synced).await?;
        }
        Some(())
    }

    async fn unless_superseded<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut wanted = self.wanted.clone();
        tokio::select! {
            biased;
            Ok(()) = wanted.changed() => None,
            done = work => Some(done),
        }
    }

    /// Gives a version that is ready to take over, or none if the running one is what is wanted.
    async fn prepare(
        &self,
        release: &Release,
        occasion: Occasion,
    ) -> Result<Option<Version>, Fault> {
        if let Ok(settings) = &release.settings {
            self.slot.state.lock().optional = settings.optional;
            self.slot.state.lock().settings = Some(settings.clone());
            self.restrict(settings);
        }
        let alive = self.running.as_ref().filter(|running| running.gate().mode() != Mode::Stopped);
        if alive.is_some_and(|running| running.release.runs_as(release)) {
            return Ok(None);
        }
        if occasion == Occasion::New {
            self.show(release, Stage::Loading);
        }
        let began = Instant::now();
        let mut loaded = self.host.loader.load(&self.slot.name, release).await?;
        let unavailable =
            loaded.authorise(release, self.host.require_grants, self.host.webhooks.is_some())?;
        let (carried, settings) = (std::mem::take(&mut loaded.descriptor.crds), &loaded.settings);
        let (host, plugin, conversions) =
            (self.host.clone(), self.slot.name.clone(), loaded.descriptor.conversions.clone());
        let (applier, mut partial) =
            (Applier { host, plugin, conversions, unavailable }, Vec::new());
        // An older schema would prune the fields that a newer release has stored.
        let extent =
            if occasion == Occasion::Fallback { Extent::Nothing } else { Extent::Provisional };
        for crd in
            crds::allowed(&carried, settings).filter(|_| !settings.dry_run && !settings.paused)
        {
            partial.extend(applier.apply(crd, extent).await?.then(|| crd.clone()));
        }
        if let Some(running) = &self.running {
            loaded.config = loaded.config.succeeding(&running.context.plugin.config).into();
        }
        let context = self.host.start(&self.slot.name, loaded, self.slot.account.clone(), began);
        let completion = applier.complete(partial, context.plugin.set.gate.clone());
        let version = Version::start(context, release.clone(), began, completion);
        // Only a version that has worked is worth keeping until the new one can.
        let worked = self.slot.state.lock().sync_time.is_some() && occasion != Occasion::Fallback;
        if worked && alive.is_some_and(|running| running.gate().mode() == Mode::Running) {
            self.show(release, Stage::Syncing(version.context.clone()));
            version.synced().await;
        }
        // Its webhooks may work though it is paused, or has never synced.
        if alive.is_some_and(Version::is_admitting) && occasion != Occasion::Fallback {
            self.show(release, Stage::Syncing(version.context.clone()));
            version.can_admit().await;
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

    async fn switch(&mut self, new: Version, occasion: Occasion) {
        let versions = self.running.iter().chain([&new]).map(|version| version.context.clone());
        tokio::select! {
            biased;
            () = self.keep_restricting(versions.collect()) => {}
            () = self.hand_over(new, occasion) => {}
        }
    }

    async fn hand_over(&mut self, new: Version, occasion: Occasion) {
        let (plugin, digest) = (&self.slot.name, new.context.guest.digest());
        if let Some(old) = &mut self.running {
            if occasion != Occasion::Fallback {
                let candidate = Candidate::of(&new.release, Stage::Syncing(new.context.clone()));
                self.slot.state.lock().candidate =
                    Some(Candidate { digest: Some(digest.to_owned()), ..candidate });
            }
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
        let hooks = |version: &Version| version.context.plugin.set.descriptor.webhooks.clone();
        let outgoing = self.running.as_ref().filter(|old| {
            old.gate().mode() != Mode::Stopped
                && !hooks(old).is_empty()
                && hooks(old) != hooks(&new)
        });
        let outgoing = outgoing.map(|old| old.context.clone());
        {
            let mut state = self.slot.state.lock();
            state.previous.clone_from(&outgoing);
            (state.running, state.generation) =
                (Some(new.context.clone()), new.release.generation());
            state.candidate.take_if(|_| occasion != Occasion::Fallback);
        }
        self.host.changed.notify_one();
        let Some(old) = self.running.replace(new) else { return };
        if let (Some(_), Some(new), Some(webhooks)) = (outgoing, &self.running, &self.host.webhooks)
        {
            self.unless_superseded(new.is_registered(webhooks)).await;
            self.slot.state.lock().previous = None;
        }
        old.retire().await;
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
        self.host.changed.notify_one();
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

fn retries(fault: &Fault) -> Option<(Duration, Duration)> {
    match fault.reason {
        Reason::InvalidModule | Reason::InvalidDescriptor => Some(RETRIES),
        Reason::PullFailed | Reason::Unverified | Reason::InvalidCrd => Some(REMOTE_RETRIES),
        Reason::InvalidName | Reason::InvalidSettings | Reason::NotGranted | Reason::Pending => {
            None
        }
    }
}

fn mode_of(settings: &Settings) -> Mode {
    if settings.paused { Mode::Paused } else { Mode::Running }
}

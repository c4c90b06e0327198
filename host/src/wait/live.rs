//! Follows the objects of some manifests in a cluster, with one informer a kind and namespace.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use berth_kube::cluster::{Cluster, Failure, Served};
use berth_kube::informer::{Informer, Informers, Object, Spec, Subscription};
use berth_kube::readiness::{Mode, Status, Verdict, judge};
use berth_model::field_selector::FieldSelector;
use berth_model::key::Key;
use berth_model::kind::{self, Kind};
use berth_model::status::Reason;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::{Interval, MissedTickBehavior};

use super::deleted::LastSeen;
use super::events::{Events, Notice};
use super::manifest::Manifest;
use super::report::{Item, Report};
use super::subject::Subject;

const STALE_AFTER: Duration = Duration::from_secs(120);
/// How often a kind that is not served is asked for again, and objects are judged by the clock.
const TICK: Duration = Duration::from_secs(1);

pub struct Options {
    /// For manifests that name none.
    pub namespace: String,
    /// Kinds that need report no status, as `KIND` or `KIND.GROUP`.
    pub exists: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kind(#[from] kind::Error),
    #[error("access denied: {0}; waiting needs list and watch on each kind")]
    Forbidden(String),
    #[error("the API server refused the kubeconfig's credentials: {0}")]
    Unauthorized(String),
}

pub struct Waiter {
    cluster: Arc<Cluster>,
    informers: Informers,
    options: Options,
    /// In the order of the manifests, each object once.
    targets: Vec<Target>,
    discoveries: FuturesUnordered<BoxFuture<'static, (Kind, Result<Served, Failure>)>>,
    subscriptions: Vec<Subscription>,
    /// Rings when any verdict may have changed.
    bell: Arc<Notify>,
    events: Events,
    ticks: Interval,
}

struct Target {
    kind: Kind,
    /// It has a namespace until the kind is known to be cluster-scoped.
    key: Key,
    /// Whether its manifest has it removed after it has finished.
    has_ttl: bool,
    stage: Stage,
}

enum Stage {
    /// With discovery's last answer, if one came.
    Unresolved(Option<Failure>),
    Watched {
        informer: Arc<Informer>,
        last_seen: Arc<LastSeen>,
        mode: Mode,
        judged: Option<(Arc<Object>, Verdict)>,
    },
}

impl Options {
    /// Whether `word`, from [`Self::exists`], stands for this kind.
    pub fn names(word: &str, api_version: &str, kind: &str) -> bool {
        let qualified = format!("{kind}.{}", kind::group_of(api_version));
        word.eq_ignore_ascii_case(kind) || word.eq_ignore_ascii_case(&qualified)
    }
}

impl Waiter {
    pub fn start(
        cluster: Arc<Cluster>,
        manifests: Vec<Manifest>,
        options: Options,
    ) -> Result<Self, Error> {
        let mut targets = Vec::new();
        for Manifest { api_version, kind, namespace, name, object, .. } in manifests {
            let key = Key::new(namespace.as_ref().unwrap_or(&options.namespace), &name);
            let kind = Kind::new(&api_version, &kind, None)?;
            let has_ttl = object["spec"]["ttlSecondsAfterFinished"].is_number();
            targets.push(Target { kind, key, has_ttl, stage: Stage::Unresolved(None) });
        }
        drop_repeats(&mut targets);
        let informers = Informers::new(STALE_AFTER, None);
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let waiter = Self {
            events: Events::new(
                &cluster,
                &informers,
                targets.iter().map(Target::subject).collect(),
            ),
            discoveries: FuturesUnordered::new(),
            subscriptions: Vec::new(),
            bell: Arc::default(),
            cluster,
            informers,
            options,
            targets,
            ticks,
        };
        let kinds = HashSet::<&Kind>::from_iter(waiter.targets.iter().map(|target| &target.kind));
        kinds.into_iter().for_each(|kind| waiter.discover(kind.clone(), Duration::ZERO));
        Ok(waiter)
    }

    /// Resolves when the report may have changed, or with something to tell. It is cancel safe.
    pub async fn next(&mut self) -> Result<Option<Notice>, Error> {
        tokio::select! {
            Some(notice) = self.events.next() => return Ok(Some(notice)),
            Some((kind, answer)) = self.discoveries.next() => self.resolve(kind, answer)?,
            () = self.bell.notified() => {}
            _ = self.ticks.tick() => self.targets.iter_mut().for_each(Target::doubt),
        }
        Ok(None)
    }

    /// The verdicts as they stand, and whether the cluster has had its say in all of them.
    pub fn report(&mut self) -> Result<(Report, bool), Error> {
        let (mut items, mut whole) = (Vec::with_capacity(self.targets.len()), true);
        for target in &mut self.targets {
            let verdict = target.verdict()?;
            whole &= verdict.is_some();
            items.push(Item {
                group: target.kind.group().into(),
                kind: target.kind.kind().into(),
                namespace: target.key.namespace().into(),
                name: target.key.name().into(),
                verdict: verdict.unwrap_or_else(|| Verdict::in_progress("not read yet")),
            });
        }
        Ok((Report { items }, whole))
    }

    /// The notices that were on their way.
    pub async fn finish(self) -> Vec<Notice> {
        self.events.finish().await
    }

    fn discover(&self, kind: Kind, pause: Duration) {
        let cluster = self.cluster.clone();
        self.discoveries.push(Box::pin(async move {
            tokio::time::sleep(pause).await;
            let answer = cluster.discover(&kind).await;
            (kind, answer)
        }));
    }

    fn resolve(&mut self, kind: Kind, answer: Result<Served, Failure>) -> Result<(), Error> {
        let failure = match answer {
            Ok(served) => return self.watch(&kind, &served),
            Err(failure) => failure,
        };
        for target in self.targets.iter_mut().filter(|target| target.kind == kind) {
            target.stage = Stage::Unresolved(Some(failure.clone()));
        }
        self.discover(kind, failure.retry_after.unwrap_or_default().max(TICK));
        Ok(())
    }

    fn watch(&mut self, kind: &Kind, served: &Served) -> Result<(), Error> {
        if !served.namespaced {
            for target in self.targets.iter_mut().filter(|target| target.kind == *kind) {
                target.key = Key::new("", target.key.name());
            }
            drop_repeats(&mut self.targets);
        }
        let mut namespaces = BTreeMap::<_, Vec<_>>::new();
        for target in self.targets.iter_mut().filter(|target| target.kind == *kind) {
            namespaces.entry(target.key.namespace().to_owned()).or_default().push(target);
        }
        let (api_version, name) = (kind.api_version(), kind.kind());
        let mode = Mode::Waiting {
            has_status_subresource: served.has_status,
            exists_is_enough: (self.options.exists.iter())
                .any(|word| Options::names(word, api_version, name)),
        };
        let kind = Kind::new(api_version, name, Some(&served.resource))?;
        for (namespace, targets) in namespaces {
            let mut spec = Spec::all(kind.clone(), &namespace);
            if let [only] = &targets[..] {
                spec.fields = FieldSelector::named(only.key.name());
            }
            let keys = targets.iter().map(|target| target.key.clone());
            let last_seen = Arc::new(LastSeen::new(keys, self.bell.clone()));
            let subscription =
                self.informers.subscribe(&self.cluster, spec, Vec::new(), last_seen.clone());
            for target in targets {
                let (informer, last_seen) = (subscription.informer().clone(), last_seen.clone());
                target.stage = Stage::Watched { informer, last_seen, mode, judged: None };
            }
            self.subscriptions.push(subscription);
            self.events.watch(&namespace);
        }
        Ok(())
    }
}

fn drop_repeats(targets: &mut Vec<Target>) {
    let mut seen = HashSet::new();
    targets.retain(|target| seen.insert(target.subject()));
}

impl Target {
    fn subject(&self) -> Subject {
        Subject::new(&self.kind, self.key.clone())
    }

    /// Has an object that is not ready judged again: a Pod can fail by the clock alone.
    fn doubt(&mut self) {
        if let Stage::Watched { judged, .. } = &mut self.stage {
            judged.take_if(|(_, verdict)| verdict.status != Status::Current);
        }
    }

    /// None until the cluster has answered or failed to.
    fn verdict(&mut self) -> Result<Option<Verdict>, Error> {
        let (informer, last_seen, mode, judged) = match &mut self.stage {
            Stage::Watched { informer, last_seen, mode, judged } => {
                (informer, last_seen, *mode, judged)
            }
            Stage::Unresolved(failure) => {
                return failure.as_ref().map(|it| unknown(it.class(), &it.message)).transpose();
            }
        };
        if !informer.is_synced() {
            let status = informer.status();
            let failure = status.reason.zip(status.message);
            return failure.map(|(reason, message)| unknown(reason, &message)).transpose();
        }
        let Some(object) = informer.store().get(&self.key).cloned() else {
            return Ok(Some(last_seen.gone(&self.key).unwrap_or_else(|| never_seen(self.has_ttl))));
        };
        if object.deleting
            && let Some(verdict) = last_seen.terminating(&object)
        {
            return Ok(Some(verdict));
        }
        judged.take_if(|(known, _)| !Arc::ptr_eq(known, &object));
        let (_, verdict) = judged.get_or_insert_with(|| {
            let verdict = judge(&object.value(), mode, Timestamp::now());
            (object, verdict)
        });
        Ok(Some(verdict.clone()))
    }
}

/// One that was removed before the wait began looks like one that has yet to be created.
fn never_seen(has_ttl: bool) -> Verdict {
    let hint = "; if it has finished and was removed, raise its ttlSecondsAfterFinished";
    Verdict::new(Status::NotFound, format!("it does not exist{}", if has_ttl { hint } else { "" }))
}

/// The verdict on an object that cannot be read.
fn unknown(reason: Reason, message: &str) -> Result<Verdict, Error> {
    match reason {
        Reason::Forbidden => Err(Error::Forbidden(message.into())),
        Reason::Unauthorized => Err(Error::Unauthorized(message.into())),
        Reason::KindNotServed => Ok(Verdict::new(Status::NotFound, message)),
        _ => Ok(Verdict::in_progress(format!("it cannot be read: {message}"))),
    }
}

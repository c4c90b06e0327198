//! Following a `namespaceSelector`: when a namespace is admitted, and when it is let go.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_kube::informer::{Informer, Subscription};
use berth_model::key::Key;
use berth_model::selector::Selector;
use berth_model::status::{PendingNamespace, Reason};
use berth_system::task::vital;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::set::ControllerSet;
use crate::{rights, unselected};

/// Between two looks at a namespace that is pending or is going.
const PAUSE: Duration = Duration::from_secs(2);
/// How long a deleted namespace stays in view, so that the deletions of its objects are handled.
const LINGERING: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(600));

struct Follower<'a> {
    set: &'a Arc<ControllerSet>,
    selector: &'a Selector,
    namespaces: &'a Informer,
    pending: BTreeMap<String, Vec<Subscription>>,
    /// Those that are admitted and deleted, each with when that was first seen.
    deleted: BTreeMap<String, Instant>,
    /// What was last found of the service account's rights in a namespace, and when.
    reviews: BTreeMap<String, (Result<Option<String>, String>, Instant)>,
    /// Those in which rights were last found wanting, and when.
    forbidden: Option<(Vec<String>, Instant)>,
    searches: JoinSet<()>,
}

/// Never resolves if the settings have a selector.
pub(crate) async fn follow(set: Arc<ControllerSet>) {
    let (Some(selector), Some(namespaces)) =
        (&set.settings.namespace_selector, set.confinement.informer())
    else {
        return;
    };
    let (pending, deleted, reviews, forbidden, searches) = Default::default();
    let mut follower = Follower {
        set: &set,
        selector,
        namespaces,
        pending,
        deleted,
        reviews,
        forbidden,
        searches,
    };
    loop {
        set.resolve();
        let mut is_unsettled = false;
        if set.confinement.is_resolved() && namespaces.is_synced() {
            follower.shed_forbidden().await;
            is_unsettled = follower.let_go().await | follower.take_in().await;
        }
        let was_refused = is_refused(&set);
        let refusal = async {
            let mut changes = set.gate.changes();
            while !is_refused(&set) {
                changes.next().await;
            }
        };
        tokio::select! {
            () = set.confinement.changed.notified() => {}
            () = sleep(PAUSE), if is_unsettled || was_refused => {}
            () = refusal, if !was_refused => {}
        }
    }
}

/// Whether the gate is closed for want of rights.
fn is_refused(set: &ControllerSet) -> bool {
    set.gate.rights().is_err()
        || set.gate.unsynced().is_some_and(|it| it.status().reason == Some(Reason::Forbidden))
}

impl Follower<'_> {
    /// Says whether one is still going.
    async fn let_go(&mut self) -> bool {
        let (mut unmatched, mut going) = (Vec::new(), Vec::new());
        for name in self.set.confinement.admitted() {
            match self.namespaces.store().get(&Key::new("", &name)) {
                Some(it) if !self.selector.matches(&it.labels) => unmatched.push(name),
                Some(it) if !it.deleting => {}
                found => going.push((name, found.is_none())),
            }
        }
        self.dismiss(&unmatched);
        self.deleted.retain(|name, _| going.contains(&(name.clone(), true)));
        let mut over = Vec::new();
        for (name, is_deleted) in &going {
            let since = is_deleted
                .then(|| self.deleted.entry(name.clone()).or_insert_with(Instant::now).elapsed());
            let is_over =
                since > Some(LINGERING.1) || (since > Some(LINGERING.0) && self.is_drained(name));
            // Its RoleBindings go with it, which must not close the gate for the others.
            if is_over || self.is_forbidden(name).await {
                over.push(name.clone());
            }
        }
        self.dismiss(&over);
        !going.is_empty()
    }

    /// Lets go of the namespaces whose lack of rights keeps the gate closed for the others. It takes
    /// two looks that agree, and spares all if all are forbidden: a role may just be being replaced.
    async fn shed_forbidden(&mut self) {
        let (set, now) = (self.set, Instant::now());
        if !is_refused(set) {
            self.forbidden = None;
            return;
        }
        let (before, at) = self.forbidden.get_or_insert((Vec::new(), now));
        if now < *at + PAUSE {
            return;
        }
        let (admitted, mut forbidden) = (set.confinement.admitted(), Vec::new());
        let user = set.settings.service_account.as_ref().map(|account| account.user());
        for name in &admitted {
            for user in user.as_deref().map(Some).into_iter().chain([None]) {
                if let Ok(Some(_)) = rights::denial_in(set, name, user).await {
                    forbidden.push(name.clone());
                    break;
                }
            }
        }
        let is_sure = *before == forbidden && forbidden.len() < admitted.len();
        self.forbidden = Some((forbidden.clone(), Instant::now()));
        if is_sure {
            self.dismiss(&forbidden);
        }
    }

    fn dismiss(&self, namespaces: &[String]) {
        if !namespaces.is_empty() {
            self.set.dismiss(namespaces);
            tracing::info!(
                plugin = self.set.plugin,
                namespaces = namespaces.join(","),
                "namespaces left"
            );
        }
    }

    fn informers(&self, namespace: &str) -> Vec<Arc<Informer>> {
        self.set.views.iter().filter_map(|view| view.informer(None, namespace)).collect()
    }

    fn is_drained(&self, namespace: &str) -> bool {
        let mut trackers = self.set.controllers.iter().map(|controller| &controller.tracker);
        self.informers(namespace).iter().all(|it| it.store().list(namespace).next().is_none())
            && trackers.all(|tracker| {
                let tracker = tracker.lock();
                tracker
                    .keys
                    .iter()
                    .all(|(key, it)| it.deletions.is_empty() || key.namespace() != namespace)
            })
    }

    async fn is_forbidden(&mut self, namespace: &str) -> bool {
        let is_refused = |it: &Arc<Informer>| {
            it.spec.namespace == namespace && it.status().reason == Some(Reason::Forbidden)
        };
        let required = self.set.views.iter().filter(|view| view.watch.is_required());
        required.filter_map(|view| view.informer(None, namespace)).any(|it| is_refused(&it))
            || matches!(self.review(namespace).await, Ok(Some(_)))
    }

    async fn review(&mut self, namespace: &str) -> Result<Option<String>, String> {
        self.reviews.retain(|_, (_, at)| at.elapsed() < PAUSE);
        if let Some((known, _)) = self.reviews.get(namespace) {
            return known.clone();
        }
        let Some(account) = &self.set.settings.service_account else { return Ok(None) };
        let found = rights::denial_in(self.set, namespace, Some(&account.user())).await;
        let found = found.map_err(|failure| failure.message);
        self.reviews.insert(namespace.to_owned(), (found.clone(), Instant::now()));
        found
    }

    /// The reason and the message of what keeps a pending namespace out.
    async fn obstacle(&mut self, namespace: &str) -> Option<(String, String)> {
        let mut informers = self.pending[namespace].iter().map(|it| it.informer().status());
        if let Some(unsynced) = informers.find_map(|it| it.trouble().zip(it.explanation())) {
            return Some(unsynced);
        }
        let (reason, cause) = match self.review(namespace).await {
            Ok(denial) => (PendingNamespace::FORBIDDEN, denial?),
            Err(failure) => (PendingNamespace::REVIEW_FAILED, failure),
        };
        Some((reason.into(), format!("its serviceAccount is refused: {cause}")))
    }

    /// Admits those that match and can be read. Says whether one is still pending.
    async fn take_in(&mut self) -> bool {
        let set = self.set;
        let mut before = std::mem::take(&mut self.pending);
        let matching =
            self.namespaces.select("", self.selector).into_iter().map(|it| it.key.to_string());
        for name in matching.filter(|name| !set.confinement.admits(name)) {
            let subscriptions = before.remove(&name).unwrap_or_else(|| set.warm_up(&name));
            self.pending.insert(name, subscriptions);
        }
        drop(before);
        let (mut ready, mut causes) = (Vec::new(), Vec::new());
        for name in Vec::from_iter(self.pending.keys().cloned()) {
            match self.obstacle(&name).await {
                Some((reason, message)) => causes.push(PendingNamespace { name, reason, message }),
                None => ready.push(name),
            }
        }
        let denials =
            if ready.is_empty() { Vec::new() } else { rights::optional_denials(set, &ready).await };
        // The reviews took time.
        let matches = |name: &String| {
            self.namespaces
                .store()
                .get(&Key::new("", name))
                .is_some_and(|it| self.selector.matches(&it.labels))
        };
        ready.retain(matches);
        if !ready.is_empty() {
            denials.into_iter().for_each(|(view, denial)| *view.denial.lock() = Some(denial));
            set.admit(&ready);
            tracing::info!(plugin = set.plugin, namespaces = ready.join(","), "namespaces joined");
            self.pending.retain(|name, _| !ready.contains(name));
            self.search(&ready);
        }
        *set.confinement.pending.lock() = causes;
        !self.pending.is_empty()
    }

    /// Finds the objects there that left a watch's selectors while the namespace was not the plugin's.
    fn search(&mut self, namespaces: &[String]) {
        while self.searches.try_join_next().is_some() {}
        for (position, controller) in self.set.controllers.iter().enumerate() {
            let Some(view) = self.set.primary(controller).filter(|_| !self.set.gate.is_standby())
            else {
                continue;
            };
            let informers =
                namespaces.iter().filter_map(|name| view.informer(None, name)).collect();
            let search = unselected::find(self.set.clone(), position, informers, Instant::now());
            self.searches.spawn(vital("finalizers", search));
        }
    }
}

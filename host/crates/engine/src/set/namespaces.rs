//! A set's watches, as namespaces come into its `namespaceSelector` and go out of it.

use std::sync::Arc;

use berth_kube::informer::{Change, Informer, Listener, Origin, Spec, Subscription};
use berth_model::kind::Kind;
use tokio::sync::Notify;

use super::ControllerSet;
use super::event_handler::{Cause, EventHandler};
use crate::reads::Read;

/// Hears of the Namespaces.
struct Namespaces(std::sync::Weak<ControllerSet>);

impl Listener for Namespaces {
    fn changed(&self, _: &Informer, Change { old, new, .. }: &Change) {
        let both = old.as_ref().zip(new.as_ref());
        if both.is_none_or(|(old, new)| old.labels != new.labels || old.deleting != new.deleting) {
            self.0.upgrade().inspect(|set| set.confinement.changed.notify_one());
        }
    }

    fn state_changed(&self, _: &Informer) {
        let Some(set) = self.0.upgrade() else { return };
        set.confinement.changed.notify_one();
        set.gate.announce();
    }
}

/// Hears of the informers of a namespace that is not admitted yet.
struct Pending(Arc<Notify>);

impl Listener for Pending {
    fn changed(&self, _: &Informer, _: &Change) {}

    fn state_changed(&self, _: &Informer) {
        self.0.notify_one();
    }

    fn is_waiting(&self) -> bool {
        true
    }
}

impl ControllerSet {
    /// A set that `base` has declared begins with the namespaces of that one.
    pub(super) fn watch_namespaces(self: &Arc<Self>, base: Option<&Self>) {
        if self.settings.namespace_selector.is_none() {
            return;
        }
        // All of them, to tell one that was deleted from one that no longer matches.
        let kind = Kind::new("v1", "Namespace", None).expect("it is a valid kind");
        let spec = Spec { metadata_only: true, ..Spec::all(kind, "") };
        let (environment, listener) =
            (&self.environment, Arc::new(Namespaces(Arc::downgrade(self))));
        let subscribe =
            || environment.informers.subscribe(&environment.cluster, spec, Vec::new(), listener);
        self.confinement.namespaces.get_or_init(subscribe);
        match base {
            Some(base) => self.admit(&base.confinement.admitted()),
            None => self.resolve(),
        }
    }

    /// Admits the first namespaces, if they are known by now. The gate waits for their caches.
    pub(crate) fn resolve(self: &Arc<Self>) {
        let informer = self.confinement.informer().filter(|it| it.is_synced());
        if let Some((informer, selector)) = informer.zip(self.settings.namespace_selector.as_ref())
            && !self.confinement.is_resolved()
        {
            let living = informer.select("", selector).into_iter().filter(|it| !it.deleting);
            self.admit(&Vec::from_iter(living.map(|it| it.key.to_string())));
        }
    }

    /// Starts the required informers of a namespace, which no one reads yet.
    pub(crate) fn warm_up(&self, namespace: &str) -> Vec<Subscription> {
        let (environment, listener) =
            (&self.environment, Arc::new(Pending(self.confinement.changed.clone())));
        let required = self.views.iter().filter(|view| view.watch.is_required());
        let specs = required.flat_map(|view| view.specs(&[namespace.to_owned()]));
        let subscribe = |spec| {
            environment.informers.subscribe(
                &environment.cluster,
                spec,
                Vec::new(),
                listener.clone(),
            )
        };
        specs.filter(|spec| !spec.namespace.is_empty()).map(subscribe).collect()
    }

    /// Their objects come into view, as at a start.
    pub(crate) fn admit(self: &Arc<Self>, namespaces: &[String]) {
        self.confinement.watched.lock().extend_from_slice(namespaces);
        self.align();
        self.mapping.admitting(|| {
            self.confinement.admit(namespaces);
            self.controllers.iter().for_each(|it| it.kept.clear_out_of_scope(namespaces));
            self.replay(namespaces, Cause::Change);
        });
        self.gate.announce();
    }

    /// Their objects go out of view. None is taken for deleted.
    pub(crate) fn dismiss(self: &Arc<Self>, namespaces: &[String]) {
        let mut owners = Vec::new();
        for controller in &self.controllers {
            let informers =
                self.primary(controller).into_iter().flat_map(|view| view.informers(None));
            for informer in informers.filter(|it| namespaces.contains(&it.spec.namespace)) {
                let objects = informer.select("", &Default::default()).into_iter();
                let left = objects.filter(|it| self.has_work_left(controller, it));
                owners.extend(left.map(|owner| (controller, informer.clone(), owner)));
            }
        }
        self.confinement.dismiss(namespaces);
        self.replay(namespaces, Cause::OutOfScope);
        // A mapper has no word for that but a new start.
        if self.descriptor.mapper {
            self.mapping.start_over();
        }
        owners.iter().for_each(|(controller, informer, owner)| {
            controller.report_out_of_scope(informer, owner)
        });
        self.confinement.watched.lock().retain(|name| !namespaces.contains(name));
        self.align();
        self.gate.announce();
    }

    fn align(self: &Arc<Self>) {
        let _alone = self.aligning.lock();
        self.subscribe(&self.environment.cluster);
        for (name, member) in self.members() {
            self.subscribe(&member.cluster);
            self.review_member(&name);
        }
    }

    /// Wakes the keys that the objects of `namespaces` concern, and judges all children anew.
    fn replay(self: &Arc<Self>, namespaces: &[String], cause: Cause) {
        for (position, view) in self.views.iter().enumerate() {
            for informer in view.all_informers() {
                let handler = EventHandler::new(self, position, informer.cluster.member());
                let held = namespaces
                    .iter()
                    .filter(|it| ["", it].contains(&informer.spec.namespace.as_str()));
                for object in held.flat_map(|it| informer.select(it, &Default::default())) {
                    let (old, new) = if cause == Cause::Change {
                        (None, Some(object))
                    } else {
                        (Some(object), None)
                    };
                    handler.deliver(
                        self,
                        &informer,
                        &Change { old, new, origin: Origin::FirstList },
                        cause,
                    );
                }
            }
        }
        for controller in &self.controllers {
            controller.update(|tracker, now| {
                namespaces.iter().for_each(|it| tracker.wake_readers(Read::Namespace(it), now));
            });
            let owned =
                controller.declared.owns.iter().flat_map(|at| self.views[*at].all_informers());
            for informer in
                owned.filter(|it| it.is_synced() && self.confinement.admits(&it.spec.namespace))
            {
                self.find_orphans(controller, &informer);
            }
        }
    }
}
